"""MIG instances, cut on demand."""

from fairpack.model.mig import MigProfile
from fairpack.sandbox import publication
from fairpack.sandbox.admission import demand
from fairpack.sandbox.gpu_spec import stable_uuid
from fairpack.sandbox.hami import record
from fairpack.sandbox.hami.record import MIG_ALLOCATIONS, MigEntry, Portion
from fairpack.sandbox.hami.turn import MEMORY, Turn


def cut(turn: Turn) -> dict[str, str]:
    entries = record.mig_entries(turn.pod)
    own = sorted((e for e in entries if e.container == turn.index), key=lambda e: e.device)
    demand(
        [(entry.device, entry.card) for entry in own]
        == [(at, portion.card) for at, portion in enumerate(turn.row)],
        f"{MIG_ALLOCATIONS} does not match the row of {turn.container.name}",
    )
    for entry, portion in zip(own, turn.row, strict=True):
        _check_profile(turn, entry, portion, publication.hami_profiles(turn.spec))
        _check_slots_are_free(turn, entry, entries)
        entry.uuid = f"MIG-{stable_uuid(entry.card, entry.profile, entry.placement.start)}"
        entry.gpu_instance, entry.compute_instance = entry.placement.start + 1, 0
    turn.changes[MIG_ALLOCATIONS] = record.mig_text(entries)
    return {"NVIDIA_VISIBLE_DEVICES": ",".join(str(entry.uuid) for entry in own)}


def _check_profile(
    turn: Turn, entry: MigEntry, portion: Portion, profiles: dict[str, MigProfile]
) -> None:
    demand(entry.profile in profiles, f"{entry.card} has no profile {entry.profile}")
    profile = profiles[entry.profile]
    demand(
        entry.instance in map(profile.at, profile.starts),
        f"{profile.name} has no placement of {entry.placement}",
    )
    demand(
        (portion.memory_mib, portion.cores) == (profile.memory_mib, profile.cores),
        f"the row must carry the memory and cores of {profile.name}",
    )
    # An instance holds a little less than its part of the card, so a percentage is of slots.
    asked_mib = turn.container.amount(MEMORY)
    percent = 100 * profile.size / max(other.size for other in profiles.values())
    demand(
        profile.memory_mib >= asked_mib if asked_mib else percent >= turn.percent,
        f"{profile.name} has less memory than {turn.container.name} asked for",
    )


def _check_slots_are_free(turn: Turn, entry: MigEntry, own_entries: list[MigEntry]) -> None:
    """An instance lasts as long as its pod, so an init container's can only be reused whole."""
    served = [
        other
        for other in own_entries
        if other.uuid
        and not (
            other.instance == entry.instance
            and other.container < turn.index
            and turn.containers[other.container].transient
        )
    ]
    for other in (*served, *(e for pod in turn.neighbours for e in record.mig_entries(pod))):
        overlaps = other.card == entry.card and other.instance.mask & entry.instance.mask
        demand(not overlaps, f"{entry.profile} overlaps a {other.profile} on {entry.card}")
