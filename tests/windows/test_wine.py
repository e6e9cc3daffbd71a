def test_wine_starts_wherever_the_heap_lies(wine):
    # A heap this large would cover Windows' shared page in one start of twenty.
    for _ in range(60):
        wine.run("hostname", MALLOC_TOP_PAD_="60000000")
