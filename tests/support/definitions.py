"""Short ways to write definitions, and to read what the parser says about them."""

from pathlib import Path

import wfcore

CASE_FILES = sorted((Path(__file__).parents[1] / "cases").glob("*.xml"))
STOP = '<task type="stop" id="halt"/>'


def workflow(*content):
    return f'<workflow id="w">{"".join(content)}</workflow>'


def task(kind, attributes="", content="", id="a"):
    return f'<task type="{kind}" id="{id}" {attributes}>{content}</task>'


def problems(source, *limits):
    return list(wfcore.parse(source, *limits).failure())


def only_problem(source, *limits):
    [problem] = problems(source, *limits)
    return problem
