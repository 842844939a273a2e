"""Random JSON values whose strings contain JSON delimiters."""


def generate_json_value(rng, depth=0):
    kind = rng.choice(["list", "object"] + ["scalar"] * depth**2)
    if kind == "scalar" or depth == 4:
        return rng.choice([0, -1.5, 10**12, True, None, "", 'a,"]}\\', "ñ" * 30])
    items = [generate_json_value(rng, depth + 1) for _ in range(rng.randrange(6))]
    if kind == "list":
        return items
    return {rng.choice("zñ,:]") + str(index): item for index, item in enumerate(items)}
