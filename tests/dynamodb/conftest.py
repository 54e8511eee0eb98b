from tests.support.ministack import ministack  # noqa: F401
