"""What a traced call does beside its graph. Dynamo repeats that in Python after each run of the graph."""

from typing import Any


def changes_python_objects() -> bool:
    """Whether the call that is being traced sets an attribute or a global, or edits a list, that outlives it."""
    from torch._dynamo.symbolic_convert import InstructionTranslator
    from torch._dynamo.variables.base import AttributeMutationExisting, ValueMutationExisting

    return any(
        isinstance(variable.mutation_type, (AttributeMutationExisting, ValueMutationExisting))
        and not _is_bookkeeping(getattr(variable, "value", None))
        for variable in InstructionTranslator.current_tx().output.side_effects._get_modified_vars()
    )


def _is_bookkeeping(value: Any) -> bool:
    """Transformers notes which outputs a call collects, and takes that back before the call returns."""
    return type(value).__module__.startswith("transformers.utils.")
