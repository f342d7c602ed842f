"""The steps of `order.py` and `order.xml`. A real shop would keep its reservations in its database."""

from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal

from wfcore_adapters import flow


@dataclass
class Article:
    sku: str
    quantity: int
    price: Decimal


@dataclass
class Reservation:
    total: Decimal


@dataclass
class Parcel:
    tracking: str


class Shop:
    def __init__(self) -> None:
        self.reserved: dict[int, list[Article]] = {}

    def handlers(self) -> dict[str, Callable[..., object]]:
        steps = (self.reserve, self.unreserve, self.note_parcel, self.unshipped, invoice)
        return {each.__name__: each for each in steps}

    @flow.step(idempotent=True)
    def reserve(self, order_id: int, articles: list[Article]) -> Reservation:
        self.reserved[order_id] = articles
        return Reservation(self.unshipped(order_id))

    @flow.step(idempotent=True)
    def unreserve(self, order_id: int) -> None:
        self.reserved.pop(order_id, None)

    @flow.step(idempotent=True)
    def note_parcel(self, order_id: int, sku: str) -> None:
        self.reserved[order_id] = [each for each in self.reserved[order_id] if each.sku != sku]

    @flow.step(idempotent=True)
    def unshipped(self, order_id: int) -> Decimal:
        return sum((each.price * each.quantity for each in self.reserved[order_id]), Decimal())


@flow.step
def invoice(articles: list[Article]) -> str:
    return "sku,quantity,price\n" + "".join(f"{each.sku},{each.quantity},{each.price}\n" for each in articles)


shop = Shop()
