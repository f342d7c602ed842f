"""The console's pages, by subject."""

from wfcore_adapters.console.pages import entry, instances, overview, queue, repairs, tasks

PAGES = (queue.pages, entry.pages, tasks.pages, instances.pages, repairs.pages, overview.pages)
