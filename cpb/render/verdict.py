"""The verdict of an evaluation, and what a reader must know beside it."""

from cpb.evaluation.result import NEAR_MISS_IOU, Evaluation
from cpb.render.blocks import share
from cpb.render.matches import confusion_note
from cpb.render.measures import promised_words
from cpb.support.text import counted, listed, percent, plural


def verdict(result: Evaluation) -> str:
    if result.verdict is None:
        inside = share(result.coverage["box"].observed)
        return (
            f"The detector's own boxes wholly contain {inside} of the detected objects. "
            f"{all_objects_note(result)} Give --margins to judge conformal boxes."
        )
    if result.verdict == "calibration_data":
        assert result.overlap is not None
        shared = ((result.overlap.images, "image"), (result.overlap.videos, result.unit))
        held = " and ".join(counted(number, noun) for number, noun in shared if number)
        seen = "data from calibration or updates" if _is_long_run(result) else "calibration data"
        return (
            f"No claim: this test set holds {seen} (at least {held}), which flatters "
            "its coverage. Test on other data; `cpb split` makes two parts of one set."
        )
    return f"{_finding(result)} {all_objects_note(result)}".strip()


def verdict_notes(result: Evaluation) -> list[str]:
    return [verdict(result), *caveats(result)]


def caveats(result: Evaluation) -> list[str]:
    notes = []
    if _is_long_run(result):
        notes.append(
            "These margins are updated from late labels. This test judges them as they stand, on "
            "this data: it can neither confirm nor refute their promise about the long run."
        )
    if result.more_misses and result.verdict != "more_misses":
        notes.append(_fewer_detected(result))
    if result.label_set_size is not None:
        label = result.promised_coverage.get("label", result.coverage["label"])
        notes.append(
            f"Label sets hold the true class for {share(label.observed)} of the detected objects, "
            f"with {result.label_set_size:.2f} classes a box."
        )
    if result.confusions:
        notes.append(confusion_note(result.confusions, result.label_set_size is None))
    marked = [
        f"{field} {one.name}"
        for field, some in result.slices.items()
        for one in some
        if one.coverage.below_target
    ]
    if marked and result.verdict != "below_target":
        notes.append(f"The guarantee is an average, and these slices fall short: {listed(marked)}.")
    if _near_misses_matter(result):
        assert result.with_near_misses is not None
        observed = result.with_near_misses.observed
        notes.append(
            "The detector's worst boxes overlap too little to count as detected. Counting those "
            f"from an IoU of {NEAR_MISS_IOU:g}, box coverage is {observed:.2%}."
        )
    if result.without_own_guarantee:
        notes.append(
            f"{counted(result.without_own_guarantee, 'detected object')} of a class or size that "
            "was too rare in calibration: no guarantee of their own, and no part in the verdict."
        )
    if result.rescaled:
        notes.append(
            f"{counted(result.rescaled, 'box')} on pictures of another resolution than the "
            "calibration's: their margins are rescaled, for which `cpb apply` needs the sizes too."
        )
    return [*notes, *(f"Failed: {limit}." for limit in result.failed_limits)]


def _finding(result: Evaluation) -> str:
    evidence = result.evidence
    if evidence is None:
        if result.more_misses:
            return _fewer_detected(result)
        return "No claim: this test set has nothing that the guarantee is about. Check the files."
    shares = result.promised_coverage
    name = result.deciding_measure()
    target = percent(shares[name].target or 0)
    measure = promised_words(name, result)
    figures = f"the share of {measure} is {share(shares[name].observed)}, for a target of {target}"
    if result.verdict == "more_misses":
        return f"{_fewer_detected(result)} Apart from that, {figures}."
    if result.verdict == "below_target":
        remedy = "update or calibrate again" if _is_long_run(result) else "calibrate again"
        return f"Below target: {figures}. That is more than luck: {remedy} on data like this."
    if evidence.units_needed is not None:
        return (
            f"Too little data to tell: {figures}, but {counted(evidence.units, result.unit)} can "
            f"only rule out a coverage under {share(evidence.at_least)}, and it takes "
            f"{percent(evidence.confirms_from)} to confirm. If the margins hold, about "
            f"{evidence.units_needed:,} {plural(result.unit)} in all would show it."
        )
    opening = "On target at present" if _is_long_run(result) else "Consistent with the guarantee"
    return f"{opening}: {figures}, and at least {share(evidence.at_least)} with 95% confidence."


def _is_long_run(result: Evaluation) -> bool:
    return result.guarantee is not None and result.guarantee.is_long_run


def all_objects_note(result: Evaluation) -> str:
    covered, detected = (result.coverage[key].observed for key in ("objects", "detected"))
    if covered is None:
        return ""
    is_more = detected is not None and covered > detected
    return (
        f"Of all objects, missed ones included, {share(covered)} are covered and "
        f"{share(detected)} are detected"
        f"{' (a missed object can lie inside another box)' if is_more else ''}."
    )


def _fewer_detected(result: Evaluation) -> str:
    return (
        f"More misses: {share(result.coverage['detected'].observed)} of the objects are detected, "
        f"against {share(result.detected_in_calibration)} in calibration. Check the detector and "
        "its export."
    )


def _near_misses_matter(result: Evaluation) -> bool:
    """Whether counting them at least doubles the promised rate of failures."""
    found, box = result.with_near_misses, result.coverage["box"]
    if found is None or found.observed is None or box.target is None or box.observed is None:
        return False
    return box.observed - found.observed >= 1 - box.target
