from drperf.bot.model.ci_jobs import VERDICTS, JobFinding, LogFailure, OtherJobs
from drperf.bot.report.check import render_check
from drperf.bot.report.markdown import COMMENT_BYTES, render_comment
from tests.bot.report.reports import Page, finding, report


def test_thousands_of_jobs_fit_the_comment_and_leave_the_check_alone():
    failures = (LogFailure(line="語" * 500, signature="s"),) * 8
    jobs = tuple(
        JobFinding(name="名" * 300, url="https://ci.test/1", verdict=verdict, cause="new", failures=failures)
        for verdict in VERDICTS * 300
    )
    crowded = report(finding(), other_jobs=OtherJobs(findings=jobs))

    comment = render_comment(crowded)

    assert len(comment.encode()) <= COMMENT_BYTES
    assert "8.1% slower" in Page(comment).text and "(300 jobs)" in comment
    assert render_check(crowded) == render_check(report(finding()))
