from fairpack.engine.quotas.report import Figures, TenantReport
from fairpack.fairness.settings import Mode
from fairpack.web import metrics


def test_the_smallest_of_too_many_tenants_are_summed_as_one():
    figures = [Figures(held=gpus) for gpus in range(1, metrics.MAX_TENANTS + 4)]
    tenants = [TenantReport(f"t{f.held}", Mode.ENFORCE, 1, f, {"T4": f}) for f in figures]
    (family,) = (f for f in metrics.tenant_gauges(tenants) if f.name == "fairpack_tenant_held_gpus")
    held = {sample.labels["tenant"]: sample.value for sample in family.samples}
    assert len(held) == metrics.MAX_TENANTS + 1
    assert held[metrics.OTHER_TENANTS] == 1 + 2 + 3
