import pytest

pytest.register_assert_rewrite("tests.laws.machines", "tests.laws.retiring")
