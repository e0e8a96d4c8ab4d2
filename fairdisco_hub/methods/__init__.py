"""One small class for each training method. A new method is one file and one line here."""

from fairdisco_hub.errors import unknown
from fairdisco_hub.methods import adversarial, base, baselines, dfr, erasure, fairdisco, groupdro

METHODS: dict[str, type[base.Method]] = {
    "base": base.Method,
    "resm": baselines.Resampling,
    "rewt": baselines.Reweighting,
    "atrb": baselines.AttributeAware,
    "groh": baselines.Groh,
    "adversarial": adversarial.Adversarial,
    "fairdisco-no-contrast": fairdisco.Disentangling,
    "fairdisco": fairdisco.DisentanglingContrastive,
    "groupdro": groupdro.GroupDRO,
    "dfr": dfr.LastLayerRefit,
    "erasure": erasure.Erasure,
}


def method_class(name: str) -> type[base.Method]:
    if name not in METHODS:
        raise unknown("method", name, METHODS)
    return METHODS[name]
