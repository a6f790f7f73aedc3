"""For tasks in Python: subclass TaskHelper, define task(self, args), and call run()."""

import json
import sys


class TaskError(Exception):
    """Fails the task with this error."""

    def __init__(self, msg, kind, details=None, issue_code=None):
        Exception.__init__(self, msg)
        self.kind, self.details, self.issue_code = kind, details or {}, issue_code

    def to_hash(self):
        error = dict(kind=self.kind, msg=str(self), details=self.details)
        if self.issue_code:
            error.update(issue_code=self.issue_code)
        return dict(_error=error)


class TaskHelper(object):
    @property
    def debug_statements(self):
        return self.__dict__.setdefault("_notes", [])

    def debug(self, statement):
        """Keeps a note for the details of an unexpected error."""
        self.debug_statements.append(statement)

    def task(self, args):
        raise NotImplementedError("the task must define task(self, args)")

    def run(self):
        try:
            print(json.dumps(self.task(json.load(sys.stdin))))
            return
        except TaskError as raised:
            failure = raised
        except Exception as raised:
            details = {"class": type(raised).__name__, "debug": self.debug_statements}
            failure = TaskError(str(raised), "python.task.helper/exception", details, "EXCEPTION")
        print(json.dumps(failure.to_hash()))
        sys.exit(1)
