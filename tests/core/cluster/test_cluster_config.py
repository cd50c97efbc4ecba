import pytest

from tfmini_core.cluster import cluster_config
from tfmini_core.cluster.addresses import Address
from tfmini_core.cluster.spec import ClusterSpec

JOBS = {"chief": ["a:1"], "worker": {0: "[::1]:2", 5: "b:3"}}
TEXT = '{"chief": [" a:1 "],\r\n "worker": {"0": "[::1]:2", " 5": "b:3"}}\r\n'


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_is_read_whatever_editor_wrote_it(tmp_path, encoding):
    (tmp_path / "cluster.json").write_bytes(TEXT.encode(encoding))
    assert cluster_config.from_file(tmp_path / "cluster.json") == (ClusterSpec(JOBS), None, None)


@pytest.mark.parametrize(
    "text",
    [
        f'\ufeff {{"cluster": {TEXT}, "task": {{"type": "worker", "index": 5}}, "x": true}}',
        f"{{'cluster': {JOBS},  # from a script\n 'task': {{'type': 'worker', 'index': '5'}},}}",
    ],
)
def test_tf_config_gives_the_cluster_and_the_task(monkeypatch, text):
    monkeypatch.setenv("TF_CONFIG", text)
    assert cluster_config.from_environment() == (ClusterSpec(JOBS), "worker", 5)


def test_a_dict_from_python_is_read_and_its_strings_are_left_alone():
    text = """{u'ps': ('a:1', "b:2"),  # the ps' hosts
        'worker': {3: 'grpc://c:3'}, 'more': [None, True, False, '(None) # 1: \\'', "//"]}"""
    assert cluster_config.load(text) == {
        "ps": ["a:1", "b:2"],
        "worker": {"3": "grpc://c:3"},
        "more": [None, True, False, "(None) # 1: '", "//"],
    }


def test_an_empty_tf_config_is_none(monkeypatch):
    monkeypatch.setenv("TF_CONFIG", " {} ")
    assert cluster_config.from_environment() is None


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "it is empty"),
        ('{"ps": ["a:1"]\n "worker": []}', "not JSON.*line 2 .* column 2"),
        ("{'ps': [str(1)]}", "not JSON"),
        ('{"ps": ["a:22', "not JSON.*end of input"),
        ("[" * 100_000, "nested too deeply"),
        ('["a:1"]', "must be an object"),
        ('{"task": {}}', "lists no job"),
        ('{"ps": ["a:1"], "ps": ["a:2"]}', "'ps' twice"),
        ('{"ps": ["a"]}', "task 0 of the job 'ps'.*host:port"),
        ('{"ps": ["::1:2222"]}', "in brackets"),
        ('{"ps": ["[a]:1"]}', "only IPv6"),
        ('{"ps": ["a:70000"]}', "65535"),
        ('{"ps": ["a:1,b:1"]}', "its own entry"),
        ('{"ps": ["http://a:1"]}', "only protocol"),
        ('{"ps": [2222]}', "needs 'host:port'"),
        ('{"ps": {"-1": "a:1"}}', "task index '-1'"),
        ('{"ps": ["a:1"], "worker": ["a:1"]}', "both have the address a:1"),
        ('{"my job": ["a:1"]}', "cannot be a job's name"),
        ('{"cluster": {"ps": ["a:1"]}, "task": "ps"}', "write it like"),
        ('{"cluster": {"ps": ["a:1"]}, "task": {"index": -1}}', "whole number"),
    ],
    ids=lambda text: text[:30],
)
def test_a_mistake_is_refused_with_its_cause(text, cause):
    with pytest.raises(ValueError, match=f"cannot use TF_CONFIG: .*{cause}"):
        cluster_config.parse(text, "TF_CONFIG")


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(ValueError, match=r"absent\.json: No such file"):
        cluster_config.from_file(tmp_path / "absent.json")


@pytest.mark.parametrize("text", ["a-b.c:1", "[::1]:2222", "10.0.0.1:0"])
def test_an_address_reads_back_as_it_was_typed(text):
    assert str(Address.parse(f" grpc://{text} ")) == text


def test_comment_lines_and_whole_floats_are_read_and_a_stray_line_is_shown():
    text = '// ours\n{"cluster": {"worker": ["grpc://a:1"]},\n  // me\n"task": {"index": 0.0}}'
    config = cluster_config.parse(text, "it")
    assert (config.cluster.num_tasks("worker"), config.task_index) == (1, 0)
    with pytest.raises(ValueError, match='line 1 Unexpected "`" at column 1'):
        cluster_config.parse(f"```json\n{text}\n```", "it")


@pytest.mark.parametrize("key", ["cluster", "sparseCluster"])
@pytest.mark.parametrize(
    ("given", "job", "jobs"),
    [
        (
            '{"worker": {"1": "w:1"}, "ps": ["p:1"]}',
            "worker",
            {"worker": {1: "w:1"}, "ps": ["p:1"]},
        ),
        ('{"worker": {"1": "w:1"}, "ps": null}', "worker", {"worker": {1: "w:1"}}),
        ('{"worker": {}, "ps": ["p:1"]}', "ps", {"ps": {1: "p:1"}}),
        ('{"worker": {}, "ps": []}', "evaluator", {}),
    ],
)
def test_what_a_tfjob_with_dynamic_workers_sends(key, given, job, jobs):
    text = f'{{"{key}": {given}, "task": {{"type": "{job}", "index": 1}}}}'
    assert cluster_config.parse(text, "TF_CONFIG") == (ClusterSpec(jobs), job, 1)
