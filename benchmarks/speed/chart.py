"""Draw the largest tree's delete and restore as bars."""

CEILING = 4
"""Longer bars are cut off here, and only their label tells how long they are."""


def draw(results, path):
    from matplotlib import pyplot

    size = max(results)
    seconds = results[size]
    names = [name for verb, name in seconds if verb == "delete" and name != "by hand"]
    figure, panels = pyplot.subplots(1, 2, sharey=True, figsize=(9, 0.3 * len(names) + 1.2), layout="constrained")
    for panel, verb in zip(panels, ("delete", "restore"), strict=True):
        ratios = [seconds[verb, name] / seconds[verb, "by hand"] for name in names]
        colours = ["#9aa0a6" if name.startswith("django-") else "#2f6f5e" for name in names]
        bars = panel.barh(names, [min(ratio, CEILING) for ratio in ratios], color=colours)
        panel.bar_label(bars, [f"{ratio:.2f}x" for ratio in ratios], padding=3)
        panel.axvline(1, color="black", linewidth=0.8, linestyle=":")
        panel.set(title=f"{verb} {size:,} rows", xlim=(0, CEILING * 1.2), xlabel="time, against hand-written UPDATEs")
        panel.spines[["top", "right"]].set_visible(False)
    panels[0].invert_yaxis()
    figure.savefig(path, metadata={"Date": None})
