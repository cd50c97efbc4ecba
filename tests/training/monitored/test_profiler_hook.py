import json

import tfmini as tf


def test_it_traces_every_so_many_steps_but_not_the_first(tmp_path):
    step = tf.train.get_or_create_global_step().assign_add(1)
    hook = tf.train.ProfilerHook(save_steps=3, output_dir=tmp_path)
    with tf.train.SingularMonitoredSession([hook]) as session:
        for _ in range(8):
            session.run(step)
    tf.summary.FileWriterCache.clear()
    traces = sorted(tmp_path.glob("timeline-*.json"))
    assert [path.name for path in traces] == ["timeline-3.json", "timeline-6.json"]
    assert "AssignAdd" in [
        each["name"] for each in json.loads(traces[0].read_text())["traceEvents"]
    ]
    events = tf.train.summary_iterator(next(tmp_path.glob("events.*")))
    tags = [event.tagged_run_metadata.tag for event in events]
    assert list(filter(None, tags)) == ["step_3", "step_6"]
