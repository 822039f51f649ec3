"""What travels with an image, such as its label. Each kind of field is one file here."""

from colout_cli.fields.field import Field, GeometricField
from colout_cli.fields.labels import LABELS
from colout_cli.fields.masks import MASKS
from colout_cli.fields.texts import TEXTS
from colout_cli.samples.table import Samples

__all__ = ["FIELDS", "LABELS", "MASKS", "TEXTS", "fields_of", "geometric_fields_of"]

FIELDS: list[Field] = [
    LABELS,
    TEXTS,
    MASKS,
]
"""A batch holds its fields in this order."""


def fields_of(samples: Samples) -> list[Field]:
    """The fields that the samples' source has."""
    return [field for field in FIELDS if field.name in samples.fields]


def geometric_fields_of(samples: Samples) -> list[GeometricField]:
    return [field for field in fields_of(samples) if isinstance(field, GeometricField)]
