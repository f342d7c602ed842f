"""The handlers of `order.xml`. A real shop would keep its reservations in its database."""

from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal


@dataclass
class Article:
    sku: str
    quantity: int
    price: Decimal


@dataclass
class Reservation:
    total: Decimal


class Shop:
    def __init__(self) -> None:
        self.reserved: dict[int, list[Article]] = {}

    def handlers(self) -> dict[str, Callable[..., object]]:
        return {"reserve": self.reserve, "unreserve": self.unreserve, "invoice": invoice}

    def reserve(self, order_id: int, articles: list[Article]) -> Reservation:
        self.reserved[order_id] = articles
        return Reservation(sum((each.price * each.quantity for each in articles), Decimal()))

    def unreserve(self, order_id: int) -> None:
        self.reserved.pop(order_id, None)


def invoice(articles: list[Article]) -> str:
    return "sku,quantity,price\n" + "".join(f"{each.sku},{each.quantity},{each.price}\n" for each in articles)
