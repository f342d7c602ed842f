"""Each test forks in a process of its own, so that its children can end in the ordinary way."""

import subprocess
import sys
from pathlib import Path

from support.stores import names

PREAMBLE = """
import gc, os, sys, threading
from support.stores import insert, names
from wfcore_adapters.stores import open_store
store = open_store(sys.argv[1])
store.transact(insert("before")).unwrap()
"""


def run(script, url):
    command = [sys.executable, "-c", PREAMBLE + script, url]
    done = subprocess.run(command, cwd=Path(__file__).parents[1], capture_output=True, text=True, timeout=60)
    assert (done.returncode, "Traceback" in done.stderr) == (0, False), done.stderr
    return done.stdout


def test_children_come_and_go_while_the_parent_writes(store, db_url):
    script = """
stop_listening, done, results = store.listen(lambda: None), threading.Event(), []
def write():
    while not done.is_set():
        results.append(store.transact(insert(f"parent {len(results)}")).unwrap())
writer = threading.Thread(target=write)
writer.start()
for number in range(5):
    if not os.fork():
        store.transact(insert(f"child {number}")).unwrap()
        stop_listening()
        store.close()
        gc.collect()
        sys.exit()
    assert os.wait()[1] == 0
done.set()
writer.join()
print(len(results))
"""
    assert int(run(script, db_url)) + 6 == len(names(store))


def test_a_child_keeps_writing_after_its_parent_has_closed(store, db_url):
    script = """
(child_waits, parent_says), (parent_waits, child_says) = os.pipe(), os.pipe()
if not os.fork():
    store.transact(insert("early")).unwrap()
    os.write(child_says, b".")
    os.read(child_waits, 1)
    store.transact(insert("late")).unwrap()
    os._exit(0)
os.read(parent_waits, 1)
store.close()
os.write(parent_says, b".")
os.wait()
"""
    run(script, db_url)
    assert names(store) == ["before", "early", "late"]


def test_a_child_forked_inside_a_sqlite_transaction_is_refused(sqlite_url):
    script = """
def work(transaction):
    insert("parent")(transaction)
    if not os.fork():
        print(store.transact(insert("child")).failure().message, flush=True)
        os._exit(0)
    os.wait()
store.transact(work).unwrap()
assert names(store) == ["before", "parent"]
"""
    assert "forked during a transaction" in run(script, sqlite_url)
