"""The console's pages, by subject."""

from wfcore_adapters.console.pages import disturbance, entry, instances, overview, queue, repairs, tasks

PAGES = (
    queue.pages,
    disturbance.pages,
    entry.pages,
    tasks.pages,
    instances.pages,
    repairs.pages,
    overview.pages,
)
