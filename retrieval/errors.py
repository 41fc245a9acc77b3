"""Every error that retr raises on purpose. Each message names the cause and, where there is one, the remedy."""


class RetrError(Exception):
    """Base class of all retr errors."""


class InputError(RetrError):
    """A file or record cannot be used."""


class OutOfScopeError(InputError):
    """A change through `Index.within` would touch a document outside its filter."""


class UsageError(RetrError):
    """An argument is out of range or contradicts another."""


class QueryError(RetrError):
    """A query, filter or SQL statement cannot be run."""


class DocumentNotFoundError(QueryError):
    """No document has the id."""


class ModelError(RetrError):
    """A model cannot be found, loaded or converted."""


class StageError(RetrError):
    """An enrichment stage cannot be loaded, or has failed on a document."""


class SettingsError(RetrError):
    """A run conflicts with what the index was built with."""


class StoreError(RetrError):
    """The index folder cannot be read or written."""


class IndexNotFoundError(StoreError):
    """There is no index at the path."""


class IndexLockedError(StoreError):
    """Another writer holds the index."""


class DamagedIndexError(StoreError):
    """A file of the index is missing or is not what was written."""
