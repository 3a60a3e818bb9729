"""On three brokers, with linking on, the results after any run of faults are an undisturbed run's."""

import random

import pytest

from tests.faults.chaos import PARTITIONS, Chaos
from tests.faults.cluster import Cluster
from tests.faults.workload import IS_LONG, SEED, Workload
from tests.support import Deployment

pytestmark = pytest.mark.services

SHORT = ("kill_leader", "kill_transaction_coordinator", "kill_group_coordinator", "restart_brokers_in_turn")
LONG = {
    "kill_worker": 36,
    "stop_worker": 20,
    "pause_worker": 14,
    "kill_in_commit": 40,
    "pause_in_commit": 8,
    "fail_disk": 6,
    "deafen_consumer": 4,
    "wipe_tables": 10,
    "damage_tables": 10,
    "put_back_old_tables": 10,
    "kill_leader": 8,
    "kill_transaction_coordinator": 8,
    "kill_group_coordinator": 6,
    "kill_group_coordinator_while_another_catches_up": 6,
    "restart_brokers_in_turn": 2,
    "grow_input": 6,
    "recreate_input": 6,
}


@pytest.mark.timeout(7200 if IS_LONG else 900)
@pytest.mark.long
def test_faults_one_after_another_change_no_result(tmp_path):
    dice, stream = random.Random(SEED), Workload("cluster")
    plan = list(SHORT)
    if IS_LONG:
        plan = dice.sample(list(LONG), counts=LONG.values(), k=sum(LONG.values()))

    with (
        Cluster(tmp_path) as cluster,
        Deployment(cluster.address, tmp_path, kafka={"timeout": 4, "partitions": PARTITIONS}) as deployment,
    ):
        chaos = Chaos(cluster, deployment, stream, dice)
        for fault in plan:
            chaos.inject(fault)

        stream.check(deployment.mill)
        print(f"{chaos.injected.total()} faults over {len(stream.artifacts):,} artifacts changed nothing")
        assert any(
            '"causal_dependency"' in link.decode() for link in deployment.mill.export("relationships", all_scopes=True)
        )
