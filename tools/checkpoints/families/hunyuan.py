from typing import Any

from tools.checkpoints.cases import EXPERTS, INDEXED, VISION, case, with_tower

ALPHA: dict[str, Any] = {"rope_type": "dynamic", "alpha": 3.0, "factor": 1.0}

CASES = {
    "hunyuan-dense": case("HunYuanDenseV1", head_dim=12, rope_scaling=ALPHA),
    "hunyuan-moe": case("HunYuanMoEV1", head_dim=8, num_experts=4, moe_topk=[2, 2], rope_scaling=ALPHA),
    "hunyuan_vl": with_tower(
        "HunYuanVL", {"head_dim": 8, "rope_scaling": ALPHA | {"mrope_section": [1, 1, 1, 1]}}, VISION
    ),
    "hy_v3": case("HYV3", **EXPERTS, head_dim=12, moe_intermediate_size=12, num_shared_experts=2),
    "hy_v4": case(
        "HYV4",
        **INDEXED | {"num_hidden_layers": 3, "index_head_dim": 12},
        indexer_types=["full", "shared", "full"],
        hc_mult=3,
        hc_eps=0.02,
        hc_magnitude=1.5,
        swiglu_limit=0.8,
    ),
}
