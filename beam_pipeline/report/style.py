"""The page's style sheet."""

from beam_pipeline.report.markup import Html

STYLE = Html("""
:root { color-scheme: light dark; --page: #f5f6f8; --card: #fff; --ink: #1c2330; --faint: #5d6878; --line: #e2e6ec;
  --bar: #4473c5; --good: #17703c; --good-fill: #e3f5e9; --bad: #b3261e; --bad-fill: #fdeceb;
  --warn: #7a4d00; --warn-fill: #fff3d6; }
@media (prefers-color-scheme: dark) {
  :root { --page: #14171c; --card: #1d222a; --ink: #e6e9ee; --faint: #9aa5b4; --line: #303743;
    --bar: #6f9bea; --good: #7bd89d; --good-fill: #17301f; --bad: #ff9d94; --bad-fill: #3b1c1a;
    --warn: #f2c56b; --warn-fill: #352a12; }
}
* { box-sizing: border-box; }
body { max-width: 1180px; margin: 0 auto; padding: 28px 24px; background: var(--page); color: var(--ink);
  font: 14px/1.45 system-ui, sans-serif; overflow-wrap: anywhere; }
h1 { margin: 0 0 14px; font-size: 26px; }
h1 small { display: inline-block; margin-left: 10px; color: var(--faint); font-size: 14px; font-weight: 400; }
table + p { margin-top: 10px; }
h2 { margin: 0; font-size: 16px; }
p { margin: 2px 0 12px; color: var(--faint); }
section, .verdict, .counts div { padding: 14px 18px; border-radius: 10px; }
section, .counts div { background: var(--card); border: 1px solid var(--line); overflow-x: auto; }
main, .pair, .counts { display: grid; gap: 14px; }
.pair { grid-template-columns: repeat(auto-fit, minmax(min(440px, 100%), 1fr)); }
.counts { grid-template-columns: repeat(auto-fit, minmax(140px, 1fr)); color: var(--faint); }
.counts b { display: block; color: var(--ink); font-size: 22px; }
.verdict b { margin-right: 8px; font-size: 16px; }
.verdict p { margin: 4px 0 0; }
.verdict ul { margin: 8px 0 0; }
.sound { color: var(--good); background: var(--good-fill); }
.unaudited { background: var(--line); }
.flawed { color: var(--warn); background: var(--warn-fill); }
.damaged, .faulty { color: var(--bad); background: var(--bad-fill); }
.samples { display: grid; grid-template-columns: repeat(auto-fill, minmax(120px, 1fr)); gap: 12px; }
figure { margin: 0; min-width: 0; }
figure img, figure .damaged { display: grid; place-items: center; width: 100%; aspect-ratio: 1; border-radius: 6px;
  object-fit: contain; }
figcaption * { display: block; }
figcaption b { margin-top: 4px; }
figcaption small { color: var(--faint); font-size: 11px; }
table { width: 100%; border-collapse: collapse; font-variant-numeric: tabular-nums; }
th, td { padding: 5px 12px 5px 0; text-align: left; vertical-align: top; border-bottom: 1px solid var(--line); }
tr:last-child td { border: 0; }
th { color: var(--faint); font-weight: 500; }
.numbers :is(th, td) + * { text-align: right; }
.numbers { white-space: nowrap; }
.pairs td:first-child { width: 40%; color: var(--faint); }
.bars td { padding-block: 2px; border: 0; vertical-align: middle; }
.bars td:first-child { width: 28%; }
.bars td:nth-child(2) { width: 1%; text-align: right; white-space: nowrap; }
.bars div { height: 12px; border-radius: 3px; background: var(--bar); }
.columns { display: flex; align-items: end; height: 160px; margin-bottom: 6px; border-bottom: 1px solid var(--faint); }
.columns div { flex: 1; background: var(--bar); }
main > h1 { margin: 18px 0 0; font-size: 20px; }
h3 { margin: 14px 0 6px; font-size: 14px; }
section ul { margin: 0; padding-left: 18px; color: var(--faint); }
.balance { table-layout: fixed; }
.balance :is(th, td) { padding-right: 6px; white-space: nowrap; }
.balance td:first-child { white-space: normal; }
.balance th:first-child { width: 26%; }
.balance th:nth-child(even) { width: 4em; }
.balance td:nth-child(even) { text-align: right; }
#audit .pairs td:first-child { width: 9em; }
.kinds { display: flex; flex-wrap: wrap; column-gap: 24px; }
.copies { display: flex; flex-wrap: wrap; gap: 12px; }
.copies > div { display: grid; grid-template-columns: 1fr 1fr; gap: 2px 6px; width: 264px; padding: 6px;
  border: 1px solid var(--line); border-radius: 8px; }
.copies > div > small { grid-column: span 2; color: var(--faint); }
""")
