from tests.e2e.world import config, harmless


def test_a_case_that_trunk_has_dropped_is_listed_as_removed(bot, project):
    pull = project.open_pull(harmless())
    project.repo.push_to_trunk("Drop the decoder", config(["encoder"]))
    bot.settle()

    assert pull.findings == {("decoder", "status", "removed")}
    assert "REMOVED COVERAGE" in pull.comment
    assert pull.check == "success"
