"""The visitor's choice of model, kept over a reload so that no other model answers in its place."""

import json
import re

from ... import settings
from ...models.providers import ModelChoice
from ..turns.workspace import Workspace

_DOCUMENT = "model"
# A URL's password and query, and a key that was pasted into the wrong field.
_SECRETS = re.compile(r"(?<=//)[^/]*@|[?#].*|\b(?:sk-|AIza)[\w-]{12,}")


def save_model(workspace: Workspace, choice: ModelChoice) -> None:
    stored = {
        "format": 1,
        "name": _SECRETS.sub("", choice.name),
        "base_url": _SECRETS.sub("", choice.base_url),
        "had_key": bool(choice.api_key or choice.key_forgotten),
    }
    workspace.memory().ledger.save_document(_DOCUMENT, json.dumps(stored))


def load_model(workspace: Workspace) -> ModelChoice:
    document = workspace.memory().ledger.document(_DOCUMENT)
    if document is None:
        return ModelChoice()
    stored = json.loads(document)
    base_url = stored["base_url"] if settings.is_local() else ""
    return ModelChoice(stored["name"], base_url=base_url, key_forgotten=stored["had_key"])
