"""python -m benchmarks.load"""

import click

from benchmarks.load import scale, traffic, webhooks
from benchmarks.load.repository import FULL, TENTH
from benchmarks.load.site import large_site

PARTS = ("scale", "webhooks", "traffic")


@click.command()
@click.option("--only", type=click.Choice(PARTS), multiple=True, default=PARTS)
@click.option("--size", type=click.Choice(["tenth", "full"]), help="For webhooks and traffic. Default: both.")
def main(only: tuple[str, ...], size: str | None) -> None:
    if "scale" in only:
        print("## Ten times the data\n")
        with large_site(TENTH) as small, large_site(FULL) as large:
            scale.report([small, large])
    for name, report in (("webhooks", webhooks.report), ("traffic", traffic.report)):
        if name in only:
            print(f"\n## {name.title()}\n")
            for one in {"tenth": [TENTH], "full": [FULL], None: [TENTH, FULL]}[size]:
                with large_site(one) as site:
                    report(site)


if __name__ == "__main__":
    main()
