"""The names of the readers' options, which the command knows without loading the readers."""

TABLE_OPTIONS = (
    "sep",
    "decimal",
    "thousands",
    "header",
    "skiprows",
    "skipfooter",
    "encoding",
    "sheet",
)
DATA_OPTIONS = (
    "data_dir",
    "resize",
    "levels",
    "percent",
    "keep_shape",
    "name_column",
    "label_column",
    "factors",
    *TABLE_OPTIONS,
)


def take(options: dict, names: tuple[str, ...]) -> dict:
    """Remove these options and return those that were given. Only a header can be None."""
    taken = {name: options.pop(name) for name in names if name in options}
    return {name: value for name, value in taken.items() if value is not None or name == "header"}
