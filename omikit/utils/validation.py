"""Frozen, validated models of what users write, with errors in their terms."""

import reprlib
from collections.abc import Callable, Iterator, Mapping
from functools import cache
from typing import Any, get_args

from pydantic import BaseModel, BeforeValidator, ConfigDict, TypeAdapter, ValidationError

from omikit.errors import InputError, KeyPath, suggest_name

# Annotates a list field that also accepts a single string.
STRING_AS_LIST = BeforeValidator(lambda value: [value] if isinstance(value, str) else value)


class Spec(BaseModel):
    """A frozen model that rejects unknown keys and numbers that are not finite."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)


# Building a validator takes milliseconds, and a large matrix asks for the same one thousands of times.
_get_adapter: Callable[[Any], TypeAdapter[Any]] = cache(TypeAdapter)


def validate_input[T](expected_type: type[T], data: Any, key_noun: str = "key") -> T:
    """Validate the user's ``data`` and convert it to ``expected_type``.

    Args:
        expected_type: Any type that pydantic can validate.
        data: Plain values, as parsed from YAML.
        key_noun: What the error message calls an unknown key, such as "setting".

    Raises:
        InputError: For the most specific of pydantic's errors, with its key path in ``data``.
    """
    try:
        return _get_adapter(expected_type).validate_python(data)
    except ValidationError as failure:
        errors = failure.errors()
    # Each member of a union reports an error; the one deepest in the data is the one that the user meant.
    error = max(
        errors,
        key=lambda candidate: (
            len(_extract_key_path(candidate["loc"], data)),
            candidate["type"] == "extra_forbidden",
            "_type" not in candidate["type"],
        ),
    )
    key = _extract_key_path(error["loc"], data)
    cause = error.get("ctx", {}).get("error")
    if isinstance(cause, InputError):
        raise InputError(cause.message, key + cause.key)
    if error["type"] == "extra_forbidden":
        valid_keys = _list_valid_keys(expected_type, key[:-1])
        raise InputError(f"no such {key_noun}. {suggest_name(key[-1], valid_keys)}", key)
    if error["type"] == "missing":
        raise InputError(f'"{error["loc"][-1]}" is required here. Add it.', key)
    requirement = str(cause) if cause else error["msg"].replace("Input should", "it should")
    if error["type"] in ("model_type", "dict_type"):
        requirement = "it should be a map of `key: value` entries"
    if error["type"] in ("int_type", "float_type") and isinstance(error["input"], str):
        requirement += ", without quotes or a comma"
    raise InputError(f"got {reprlib.repr(error['input'])}, but {requirement.rstrip('.')}.", key)


def _extract_key_path(location: KeyPath, data: Any) -> KeyPath:
    """Return the parts of pydantic's ``location`` that index ``data``, without the names of union members."""
    key = []
    for part in location:
        if part in data if isinstance(data, Mapping) else isinstance(data, list) and isinstance(part, int):
            key.append(part)
            data = data[part]
    return tuple(key)


def _list_valid_keys(root_type: Any, key: KeyPath) -> list[str]:
    """List the field names of the models that ``root_type`` allows at the path ``key``."""
    models = list(_iter_models(root_type))
    for part in key:
        fields = [model.model_fields[str(part)] for model in models if part in model.model_fields]
        models = [model for field in fields for model in _iter_models(field.annotation)] or models
    return list(dict.fromkeys(name for model in models for name in model.model_fields))


def _iter_models(annotation: Any) -> Iterator[type[BaseModel]]:
    """Yield the pydantic models in the type ``annotation``, through unions and containers."""
    if arguments := get_args(annotation):
        for argument in arguments:
            yield from _iter_models(argument)
    elif isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
