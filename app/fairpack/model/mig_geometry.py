"""The MIG profiles of known cards. Live nodes publish their own; this serves fakes and sizes.

Starts and sizes are from NVIDIA's go-nvml (the A100 and A30 mocks), names from the GPU Operator's
mig-manager configuration. A name alone does not fix a shape: `1g.10gb` is two slots on a 40 GB
A100 and one on an 80 GB card.
"""

from collections.abc import Mapping

from fairpack.model.mig import MigProfile

# Compute slices, memory slots, legal starts.
_EIGHT_SLOTS = (
    (1, 1, (0, 1, 2, 3, 4, 5, 6)),
    (1, 2, (0, 2, 4, 6)),
    (2, 2, (0, 2, 4)),
    (3, 4, (0, 4)),
    (4, 4, (0,)),
    (7, 8, (0,)),
)
_FOUR_SLOTS = ((1, 1, (0, 1, 2, 3)), (2, 2, (0, 2)), (4, 4, (0,)))

# Usable memory is a little below the name. It is known for the A100-40GB; others take its ratio.
_A100_40GB_MIB = {5: 4864, 10: 9856, 20: 19968, 40: 40192}
_USABLE_MIB_PER_GB = 972


def _profiles(*gigabytes: int, usable_mib: Mapping[int, int] = {}) -> tuple[MigProfile, ...]:
    shapes = _EIGHT_SLOTS if len(gigabytes) == len(_EIGHT_SLOTS) else _FOUR_SLOTS
    card_slices = shapes[-1][0]
    return tuple(
        MigProfile(
            name=f"{slices}g.{gb}gb",
            memory_mib=usable_mib.get(gb, gb * _USABLE_MIB_PER_GB),
            cores=-(-100 * slices // card_slices),
            slices=slices,
            size=size,
            starts=starts,
        )
        for gb, (slices, size, starts) in zip(gigabytes, shapes, strict=True)
    )


_40GB = _profiles(5, 10, 10, 20, 20, 40, usable_mib=_A100_40GB_MIB)
_80GB = _profiles(10, 20, 20, 40, 40, 80)
_96GB = _profiles(12, 24, 24, 48, 48, 96)
_141GB = _profiles(18, 35, 35, 71, 71, 141)

PROFILES: Mapping[str, tuple[MigProfile, ...]] = {
    "A30": _profiles(6, 12, 24),
    "A100-40GB": _40GB,
    "A800-40GB": _40GB,
    "A100-80GB": _80GB,
    "A800-80GB": _80GB,
    "H100-80GB": _80GB,
    "H800-80GB": _80GB,
    "H100-NVL": _profiles(12, 24, 24, 47, 47, 94),
    "H100-96GB": _96GB,
    "H20": _96GB,
    "GH200-96GB": _96GB,
    "GH200-144GB": _profiles(18, 36, 36, 72, 72, 144),
    "H200": _141GB,
    "H200-NVL": _141GB,
    "B200": _profiles(23, 45, 45, 90, 90, 180),
    "GB200": _profiles(23, 47, 47, 93, 93, 186),
    "B300": _profiles(34, 67, 67, 135, 135, 269),
    "GB300": _profiles(35, 70, 70, 139, 139, 278),
    "RTX-PRO-6000": _profiles(24, 48, 96),
}
"""By canonical model name, smallest profile first."""
