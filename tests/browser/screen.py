"""What a person sees on the page."""


def box(page, name):
    return page.locator("#boxes").get_by_title(name, exact=True)


def names(page, selector=".box:not([hidden])"):
    return page.locator(f"{selector} .name").all_text_contents()


def selected(page):
    return page.locator("#panel h2").text_content()


def facts(page):
    labels, values = (page.locator(tag).all_text_contents() for tag in ("dt", "dd"))
    return dict(zip(labels, values, strict=True))


def places(page):
    return page.evaluate(
        """Object.fromEntries([...document.querySelectorAll(".box:not([hidden])")]
            .map((box) => [box.title, box.getBoundingClientRect().toJSON()]))"""
    )


def in_sight(page, name):
    inner, outer = box(page, name).bounding_box(), page.locator("main").bounding_box()
    return all(
        outer[start] <= inner[start] <= outer[start] + outer[size] - inner[size]
        for start, size in (("x", "width"), ("y", "height"))
    )
