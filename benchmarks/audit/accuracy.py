"""Precision and recall of the audit's values, and of its `asked`."""

from collections import Counter

from threadglass.agent.analysis.audit.losses import audit_thread
from threadglass.agent.analysis.matching import mentions
from threadglass.agent.checkpoints.external.database import open_database


def score(path, truths):
    """A value is right if it holds a lost label, or is whole words of one."""
    counts, wrong, missed = Counter(found=0), Counter(), Counter()
    with open_database(str(path)) as history:
        for thread, truth in truths.items():
            losses = audit_thread(history, thread).losses
            found = {value for loss in losses for value in loss.values}
            pairs = {
                (value, label)
                for value in found
                for label in truth.lost
                if mentions(value, label) or mentions(label, value)
            }
            right, recalled = {value for value, _ in pairs}, {label for _, label in pairs}
            wrong.update(found - right)
            missed.update(truth.lost - recalled)
            asked = any(loss.asked for loss in losses)
            counts.update(found=len(found), right=len(right))
            counts.update(lost=len(truth.lost), recalled=len(recalled))
            counts.update(said_asked=asked, asked=truth.is_asked, both=asked and truth.is_asked)
            counts.update(idle=not truth.values, alarms=bool(found) and not truth.values)
    return counts, wrong, missed
