from shop import Article, Parcel, invoice, shop

from wfcore_adapters import flow

paid, shipped = flow.Signal("paid"), flow.Signal("shipped:*", Parcel)


@flow.workflow(title="Shop order", owner="fulfilment", sensitive=["email"])
def order(order_id: int, email: str, articles: list[Article]) -> list[str]:
    def ship(article: Article) -> str:
        what = {"order": order_id, "sku": article.sku, "quantity": article.quantity}
        with flow.retry(max=3, backoff="1m,10m,1h"):
            flow.webhook("/shipments", base="WAREHOUSE_URL", body=what, idempotent=True, name="dispatch")
        code = shipped[article.sku].wait().tracking
        shop.note_parcel(order_id, article.sku)
        flow.email(to=email, subject=f"{article.sku} is on its way", body=f"The tracking number is {code}.")
        return code

    is_paid = False

    @flow.on_cancel
    def refund() -> None:
        amount = shop.unshipped(order_id) if is_paid else 0
        flow.compensate()
        if amount > 0:
            flow.webhook("/refunds", base="PAYMENTS_URL", body={"order": order_id, "amount": amount})

    total = flow.action(shop.reserve(order_id, articles), undo=lambda _: shop.unreserve(order_id)).total
    flow.email(
        to=email,
        subject=f"Your order {order_id}",
        body=f"Thank you. Please pay {total} EUR within a week.",
        attachments={"invoice.csv": lambda: invoice(articles)},
        name="send_invoice",
    )
    if not paid.wait(timeout="7d"):
        text = f"We have not yet received your {total} EUR."
        flow.email(to=email, subject=f"Reminder: order {order_id}", body=text, name="remind")
        if not paid.wait(timeout="14d"):
            flow.action(shop.unreserve(order_id), name="lapse")
            flow.stop()
    is_paid = True
    return [ship(article) for article in flow.each(articles, concurrency=20)]
