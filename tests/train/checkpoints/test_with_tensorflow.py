import pytest
from numpy.testing import assert_allclose

from tests.support.models import between_libraries, build, train


@between_libraries
@pytest.mark.parametrize("sharded", [False, True])
def test_training_goes_on_with_the_same_losses(writer, reader, sharded, tmp_path):
    with writer.Graph().as_default(), writer.Session() as session:
        build(writer, parts=3)
        session.run(writer.global_variables_initializer())
        train(session)
        writer.train.Saver(sharded=sharded).save(session, str(tmp_path / "m"), 3)
        expected = train(session)
    with reader.Graph().as_default(), reader.Session() as session:
        build(reader, parts=2)
        reader.train.Saver().restore(session, reader.train.latest_checkpoint(str(tmp_path)))
        assert_allclose(train(session), expected, rtol=1e-5)
        assert session.run(reader.train.get_global_step()) == 6
