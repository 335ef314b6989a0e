"""Streamlit's own English, which it has no setting to translate. `bridge.js` swaps it."""

from .language import _


def built_in_texts() -> dict[str, str]:
    """In the page's language, by the English. `{value}` matches any text."""
    return {
        "Upload": _("Choose a file"),
        "{value}MB per file": _("Up to {value} MB a file"),
        "{value}GB per file": _("Up to {value} GB a file"),
        "Drag and drop a file here": _("Drop the file here"),
        "Drag and drop files here": _("Drop the files here"),
        "File must be {value} or smaller.": _("The file is larger than {value}."),
        "Error: File must be {value} or smaller.": _("The file is larger than {value}."),
        "Only one file is allowed.": _("Only one file is allowed."),
        "Press Enter to apply": _("Press Enter to apply"),
        "Press {value}+Enter to apply": _("Press {value}+Enter to apply"),
        "No results": _("No results"),
        "Select all": _("Select all"),
        "Copy to clipboard": _("Copy to clipboard"),
        "Copied": _("Copied"),
        "System": _("System theme"),
        "Light": _("Light"),
        "Dark": _("Dark"),
        "Print": _("Print"),
        "Record screen": _("Record screen"),
        "Add: {value}": _("Add: {value}"),
    }
