import signal
import threading

from django.core.management.base import BaseCommand
from expenses.workflows import engine


class Command(BaseCommand):
    help = "Runs workflows until Ctrl-C or SIGTERM, then finishes the actions that it has begun."

    def handle(self, *args: object, **options: object) -> None:
        stop = threading.Event()
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: stop.set())
        with engine():
            engine().run_forever(stop)
