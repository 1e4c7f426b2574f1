"""Makes mypy check the names and types that `Value.replace` is given, which pydantic does not."""

from collections.abc import Callable

from mypy.expandtype import expand_type_by_instance
from mypy.maptype import map_instance_to_supertype
from mypy.nodes import ARG_NAMED_OPT, TypeInfo, Var
from mypy.plugin import MethodSigContext, Plugin
from mypy.types import FunctionLike, Instance, Type, TypeVarType, get_proper_type

_VALUE = "tidegate.core.value.Value"


class ValuePlugin(Plugin):
    def get_method_signature_hook(
        self, fullname: str
    ) -> Callable[[MethodSigContext], FunctionLike] | None:
        return _fields_as_keywords if fullname.endswith(".replace") else None


def _fields_as_keywords(context: MethodSigContext) -> FunctionLike:
    value = get_proper_type(context.type)
    if isinstance(value, TypeVarType):
        value = get_proper_type(value.upper_bound)
    if not (isinstance(value, Instance) and value.type.has_base(_VALUE)):
        return context.default_signature
    classes = (each for each in reversed(value.type.mro) if each.has_base(_VALUE))
    fields = {name: kind for each in classes for name, kind in _fields(value, each).items()}
    return context.default_signature.copy_modified(
        arg_names=list(fields),
        arg_types=list(fields.values()),
        arg_kinds=[ARG_NAMED_OPT] * len(fields),
    )


def _fields(value: Instance, declared_in: TypeInfo) -> dict[str, Type]:
    base = map_instance_to_supertype(value, declared_in)
    return {
        name: expand_type_by_instance(field.type, base)
        for name, symbol in declared_in.names.items()
        if isinstance(field := symbol.node, Var) and field.type
        if not (field.is_classvar or name.startswith("_") or name == "model_config")
    }


def plugin(_version: str) -> type[Plugin]:
    """mypy's entry point."""
    return ValuePlugin
