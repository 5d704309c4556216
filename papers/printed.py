"""RMSE and MAE, digit for digit as the papers print them, by experiment and row."""

_ODMC = "ODMC, the paper's form"

PRINTED: dict[str, dict[str, tuple[str, str]]] = {
    "odmc-ml-100k": {
        "SVD": ("1.0134", "0.7122"),
        "SVT": ("1.0540", "0.7411"),
        "IALM": ("0.9881", "0.7042"),
        "GROUSE": ("0.9998", "0.7055"),
        "RankK": ("1.0037", "0.7055"),
        "OptSpace": ("0.9622", "0.6794"),
        "RDMC": ("0.9709", "0.7119"),
        _ODMC: ("0.9679", "0.7033"),
    },
    "odmc-ml-1m": {
        "SVD": ("0.9905", "0.6869"),
        "SVT": ("0.9997", "0.6866"),
        "IALM": ("0.9571", "0.6799"),
        "RankK": ("0.9442", "0.6559"),
        "OptSpace": ("0.9402", "0.6645"),
        "RDMC": ("0.9870", "0.6702"),
        _ODMC: ("0.9371", "0.6583"),
    },
    # The shared subscribers network, the first of the three in Table 2.
    "odmc-youtube": {
        "SVD": ("1.9612", "0.8966"),
        "SVT": ("1.9266", "0.8742"),
        "IALM": ("3.0813", "1.2094"),
        "GROUSE": ("2.4682", "1.0972"),
        "RankK": ("1.6137", "0.7206"),
        "OptSpace": ("2.1190", "0.9309"),
        "RDMC": ("1.6248", "0.7884"),
        _ODMC: ("1.6206", "0.7368"),
    },
    "rlmc-ml-100k": {
        "DoubleMean": ("0.983", "0.760"),
        "TwoFactor": ("0.971", "0.744"),
        "SoftImpute": ("1.001", "0.775"),
        "OptSpace": ("0.978", "0.747"),
        "RLMC, rank 1": ("1.004", "0.745"),
        "RLMC, rank 2": ("1.028", "0.807"),
        "RLMC, rank 3": ("1.033", "0.819"),
    },
    "rlmc-ml-1m": {
        "DoubleMean": ("0.936", "0.736"),
        "TwoFactor": ("0.913", "0.7238"),
        "SoftImpute": ("1.007", "0.770"),
        "OptSpace": ("0.917", "0.7224"),
        "RLMC, rank 1": ("0.999", "0.735"),
        "RLMC, rank 2": ("1.014", "0.803"),
        "RLMC, rank 3": ("1.025", "0.807"),
    },
    "rlmc-athletes": {
        "DoubleMean": ("0.913", "0.7070"),
        "TwoFactor": ("0.5045", "0.383"),
        "SoftImpute": ("0.752", "0.229"),
        "OptSpace": ("1.292", "1.4606"),
        "RLMC, rank 1": ("0.3818", "0.2044"),
        "RLMC, rank 2": ("0.1798", "0.0212"),
        "RLMC, rank 3": ("0.2409", "0.04159"),
    },
}
