"""What a benchmark record keeps of the run that trained its model, to link one model across test sets."""

from fairdisco_hub.records.strict import Strict


class Origin(Strict):
    name: str
    """The training record's name, whatever the benchmark called the model."""
    datasets: list[str]
    """The names of all that these weights were trained on, an ancestor's data included."""
    protocol: str
    fold: int | None = None
    """With the seed, it tells apart the models of one name that are scored on one test set."""
    external: bool
    """The data shares no image with `datasets` that the hashes can find. Public data, or data that the
    hashes cannot vouch for, also has none of their names."""
