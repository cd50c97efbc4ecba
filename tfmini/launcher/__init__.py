"""What is behind `tfmini launch`: one script, run as every task of a cluster.

`job` says what a task runs, `policy` what follows when one ends, and `supervisor` carries that
out. `local`, `slurm`, `ray_cluster` and `kubernetes` are the places where tasks can run.
`local_cluster` starts bare tasks with no script, for `tfmini cluster`, the demo and the playground.
"""
