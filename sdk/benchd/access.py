"""What a token may do."""

from benchd.fields import Choice


class Scope(Choice):
    READ = "read"
    SUBMIT = "submit"
    AGENT = "agent"
    ADMIN = "admin"

    def allows(self, needed: "Scope") -> bool:
        return self in (needed, Scope.ADMIN) or (self, needed) == (Scope.SUBMIT, Scope.READ)
