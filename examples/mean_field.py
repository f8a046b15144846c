"""Why ADVI is too narrow: the family's limit, or an optimiser that stopped early?"""

from exactpost import check, load_problem
from exactpost.analytic import variance_ratio

problem = load_problem("gaussian-mean")
print("Predicted variance ratio:", variance_ratio(problem.posterior()), "\n")
for engine in ("advi", "advi-default"):
    print(f"{engine}: {check(problem, engine)}\n")
