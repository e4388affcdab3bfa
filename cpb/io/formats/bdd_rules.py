"""Telling BDD100K's labels from those of another data set in the same, Scalabel's, format."""

import numpy as np

from cpb.data.keys import class_name
from cpb.data.vocabulary import (
    BDD_CLASSES,
    BDD_REGIONS,
    BDD_RENAMES,
    BDD_SYNONYMS,
    BDD_TRACKED_CLASSES,
    plain_name,
)
from cpb.io.conventions import TruthRules
from cpb.io.listing import Listing
from cpb.support.arrays import Floats

DEFAULT_SIZE = (1280.0, 720.0)
_VOCABULARY = {*BDD_CLASSES, *BDD_RENAMES, *BDD_REGIONS}
_ONLY_IN_BDD = {"other person", "other vehicle"}
_REAL_CLASSES_ELSEWHERE = {"van", "caravan", "trailer"}
_MOST_FOREIGN_SHARE = 0.01  # a few mistyped labels do not make it another data set


def fit_default_size(corners: Floats) -> bool:
    """Boxes that reach well past 1280 x 720 are from another camera."""
    return all(corners[:, 2 + axis].max(initial=0) <= 1.1 * DEFAULT_SIZE[axis] for axis in (0, 1))


def truth_rules(listing: Listing) -> TruthRules:
    """BDD100K's rules if its classes and picture size are BDD100K's, and otherwise none."""
    names = [plain_name(class_name(key)) for key in listing.class_keys]
    fits = fit_default_size(listing.boxes.values)
    rules = TruthRules(True, BDD_REGIONS, DEFAULT_SIZE if fits else None)
    if listing.declared_classes:
        declared = {plain_name(name) for name in listing.declared_classes}
        return rules if _is_bdd_list(declared) else TruthRules()
    if _ONLY_IN_BDD.intersection(names):
        return rules
    is_foreign = np.array([name not in _VOCABULARY for name in names], bool)[listing.boxes.label]
    sizes = {(image.width, image.height) for image in listing.images if image.width}
    if is_foreign.sum() > _MOST_FOREIGN_SHARE * len(is_foreign):
        return TruthRules()
    if not fits or sizes - {DEFAULT_SIZE}:
        return TruthRules()
    if _REAL_CLASSES_ELSEWHERE.intersection(names):
        return rules._replace(
            note="is read as BDD100K, where van and caravan are car, and trailer is an ignore "
            "region. If they are classes of their own, list the classes in config.categories."
        )
    return rules


def _is_bdd_list(declared: set[str]) -> bool:
    if not declared <= _VOCABULARY:
        return False
    is_complete = {BDD_SYNONYMS.get(name, name) for name in declared} >= set(BDD_TRACKED_CLASSES)
    return bool(declared & _ONLY_IN_BDD) or (is_complete and not declared & _REAL_CLASSES_ELSEWHERE)
