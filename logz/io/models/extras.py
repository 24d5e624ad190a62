"""Account for all that a model file holds besides its weights and biases, or refuse it."""

import re
import shlex
from collections.abc import Collection

import numpy as np

from logz.diagnostics import InputError, passing
from logz.io.parsing.stored import Arrays, Stored, read_text

# Names are compared in lower case, with only their letters and digits.
_RESULTS = (
    "logzz?(est|up|down|sd|std|err|error|true|exact|ais)*|logpartition(function)?|freeenergy"
    "|(log|pseudo)?likelihood|loglik|ll|nll|loss(es)?|(recon|reconstruction)?err(or|sum)?|mse"
    "|cost|score|history"
)
_SETTINGS = (
    "epoch|(global)?step|iter(ation)?|update|time|date|seed|randomstate|rng.*|lr|learningrate"
    "|epsilon(w|vb|hb)|momentum|weight(cost|decay)|batchsize|batch(es)?|restart|k|cdk?|verbose"
    "|version|note|comment|description|name|author"
)
_SIZES = "(n|num)(vis|visible|hid|hidden|v|h|component|dim|case|featuresin|featuresout)(unit)?"
_TRAINING_STATE = (
    "optimizer.*|(parallel|persistent)?chain|particle|[vh]?sample|(batch)?(pos|neg)hid(prob|state)"
    "|(vishid|hidbias|visbias)inc|(batch)?data|label|train|valid|test"
)
_HARMLESS = re.compile(
    "(train|valid|val|test|best|final|initial|exact|true|ais|n|num|max){0,2}"
    f"({_RESULTS}|{_SETTINGS}|{_SIZES}|{_TRAINING_STATE})s?"
)
_NAMES_UNITS = re.compile(
    "(visible|hidden|vis|hid|v|h|model|rbm|unit|layer)(layer|unit)?(type|unit|kind|activation)s?"
)
_MAY_NAME_UNITS = re.compile("(type|unit|kind|activation)s?|visible|hidden")
_BINARY = re.compile("(binary|bernoulli|sigmoid|logistic|01|bb)+(rbm|units?|layer)?")
_ANY_RBM = re.compile("rbm|restrictedboltzmannmachine|")
_OTHER_UNITS = re.compile("spin|ising|gauss|potts|relu|softmax|cent(er|r)ed|standardi[sz]ed|^11$")
# Attributes are mostly settings of the training, so only those that would enter the energy count.
_IN_ENERGY = re.compile(
    "(visible|hidden|vis|hid|v|h)?(offset|scale|sigma|variance|temperature|beta)s?[vh]?|o[vh]"
)


def account_for(arrays: Arrays, used: Collection[str], ignored: Collection[str]) -> bool:
    """Refuse what might change the model. Return whether the file says that its units are 0/1."""
    statements, unknown = {}, []
    for key, value in arrays.attrs.items():
        if key in used or is_ignored(key, ignored):
            continue
        if _IN_ENERGY.fullmatch(_last_word(key)):
            unknown.append(key)
        elif isinstance(value, str | bytes) and _is_about_units(key) and not value.isdigit():
            statements[key] = value.decode(errors="replace") if isinstance(value, bytes) else value
    for key, stored in arrays.items():
        if key in used or is_ignored(key, ignored):
            continue
        if stored.dtype.kind in "SU":
            if _is_about_units(key) and np.prod(stored.shape) == 1:
                statements[key] = read_text(stored, key)[0]
        elif not is_harmless(key, stored):
            unknown.append(key)
    binary = [key for key, text in statements.items() if _BINARY.fullmatch(_plain(text))]
    for key, text in statements.items():
        unheard_of = key not in binary and not _ANY_RBM.fullmatch(_plain(text))
        if _OTHER_UNITS.search(_plain(text)) or (
            unheard_of and _NAMES_UNITS.fullmatch(_last_word(key))
        ):
            raise InputError(
                f"its {key} is {text}, which does not settle its energy. State other units than "
                "0/1 as visible_type and hidden_type, and give real ones their visible_precision "
                "or hidden_precision, and any hidden_kink or hidden_spike. If it is a plain 0/1 "
                f"RBM, pass {_ignoring([*ignored, key])}."
            )
    if unknown:
        groups = {key.partition("/")[0] for key in used}  # ignoring these would lose the model
        names = [key if (top := key.partition("/")[0]) in groups else top for key in unknown]
        raise InputError(
            f"besides the model's parameters it holds {', '.join(unknown[:20])}, which logz does "
            "not understand. Offsets, scales or other units would change log Z: fold them into "
            "the parameters. If they play no part in the energy, pass "
            f"{_ignoring([*ignored, *names])}."
        )
    return bool(binary) or "logz_kind" in arrays.attrs


def _ignoring(names: list[str]) -> str:
    listed = ",".join(dict.fromkeys(names))
    return passing("ignore_arrays", listed, shlex.quote(listed))


def simple_name(name: str) -> str:
    """Reduce a name to the form in which it is compared."""
    return re.split(r"[/.]", name)[-1].lower().rstrip("_")


def is_ignored(key: str, ignored: Collection[str]) -> bool:
    """Tell whether the user named an array, or a group that holds it."""
    return any(key == name or key.startswith((f"{name}/", f"{name}.")) for name in ignored)


def is_harmless(key: str, stored: Stored) -> bool:
    """Tell a record of training, or the labels of an axis, from a possible parameter."""
    *groups, name = re.split(r"[/.]", key)
    in_record = any(re.fullmatch("optimizer.*|history", _plain(group)) for group in groups)
    return in_record or stored.dims == (name,) or _HARMLESS.fullmatch(_plain(name)) is not None


def _is_about_units(key: str) -> bool:
    return any(each.fullmatch(_last_word(key)) for each in (_NAMES_UNITS, _MAY_NAME_UNITS))


def _last_word(key: str) -> str:
    return _plain(key.rpartition("/")[2])


def _plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())
