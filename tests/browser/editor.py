"""What a visitor does in a code editor. `scope` is a page or a locator that holds one editor."""

from tests.browser.actions import _page, settled


def code_box(scope):
    return scope.locator(".editor textarea")


def marked_line(scope):
    """The number of the line that is marked as the error's."""
    return scope.locator(".editor .numbers .error")


def other_versions(scope):
    """The texts that are kept because two tabs changed the code."""
    return scope.get_by_test_id("stExpander").locator("code")


def type_code(scope, code):
    """Replace the text, and stay in the editor."""
    code_box(scope).fill(code)


def save_code(scope, code):
    type_code(scope, code)
    code_box(scope).blur()
    settled(_page(scope))


def run_code(scope, code=None):
    if code is not None:
        type_code(scope, code)
    scope.locator(".editor .run").click()
    settled(_page(scope))
