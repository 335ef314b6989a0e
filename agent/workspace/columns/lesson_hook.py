"""A student's version of a lesson's hook, which waits in that lesson until they come back."""

from ..turns.code_documents import read_code, write_code
from ..turns.workspace import Workspace
from .layout import lay_out
from .links import own_texts
from .workbench import Column, Workbench, load_workbench


def kept_hook(workspace: Workspace, lesson: str) -> str | None:
    return read_code(workspace, f"lesson-{lesson}-hook")


def keep_hook(workspace: Workspace, workbench: Workbench) -> Column | None:
    """Returns the column whose hook was kept."""
    for column in _written(workbench):
        if workbench.source and column.origin == 0:
            if not Workbench.named(workbench.source, workbench.language).columns[0].has_code:
                return None
            write_code(workspace, f"lesson-{workbench.source}-hook", column.code)
            return column
    return None


def lay_out_lesson(workspace: Workspace, workbench: Workbench) -> list[str]:
    """A column with any other code of the student's is set aside, as one that they typed in is."""
    old = load_workbench(workspace)
    kept = old and keep_hook(workspace, old)
    has_other_code = old is not None and any(column is not kept for column in _written(old))
    return lay_out(workspace, workbench, only_typed=not has_other_code)


def _written(workbench: Workbench) -> list[Column]:
    return [column for column in workbench.columns if "code" in own_texts(workbench, column)]
