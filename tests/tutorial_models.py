"""Small fitted models that follow library tutorials, on seeded synthetic data.

Each function in MODELS returns (fitted_model, rows, fresh_rows).
"""

import re
from collections import Counter

QUIET_CATBOOST = {"thread_count": 1, "allow_writing_files": False, "verbose": 0}

TOPICS = [
    "acquire merger stake shares takeover bid shareholders buyout subsidiary tender",
    "orbit launch shuttle NASA satellite lunar rocket probe payload telescope",
    "engine dealer brakes sedan mileage clutch tires gearbox coupé exhaust",
    "hockey playoff goalie season coach league penalty score team rink",
    "disk controller SCSI drive motherboard 486 memory BIOS cable jumper",
    "image pixel render polygon JPEG shading viewer 3D palette texture",
    "doctor patient symptom diet therapy clinic dose allergy vitamin pain",
    "cipher key encryption privacy chip wiretap secure escrow algorithm password",
    "wheat harvest tonnes export grain corn crop drought farmers barley",
    "faith church belief scripture moral prayer doctrine soul priest ritual",
]
COMMON_WORDS = [
    "the",
    "a",
    "of",
    "and",
    "to",
    "in",
    "is",
    "it",
    "that",
    "for",
    "with",
    "was",
    "not",
    "I",
    "you",
    "we",
    "don't",
    "it's",
    "think",
    "know",
    "people",
    "time",
    "year",
    "new",
    "good",
    "said",
    "really",
    "question",
    "thanks",
    "e-mail",
    "U.S.",
    "1993",
    "3.5",
    "$20",
    "week",
    "problem",
]
NEW_WORDS = [
    "podcast",
    "blockchain",
    "Zürich",
    "naïve",
    "smartphone",
    "wi-fi",
    "2031",
    "jalapeño",
    "user_name",
]

WORDS_BY_TAG = {
    "DT": ["the", "a", "every", "this", "that"],
    "JJ": ["old", "quiet", "green", "heavy", "small", "bright"],
    "NN": ["dog", "farmer", "river", "lamp", "train", "garden", "letter", "watch"],
    "VB": ["saw", "slept", "found", "moved", "waited", "watch"],
    "PP": ["near", "under", "behind", "with", "beside"],
}


def _rng(seed):
    import numpy as np

    return np.random.default_rng(seed)


def _skewed(rng, values, n):
    weights = [1 / (rank + 1) for rank in range(len(values))]
    total = sum(weights)
    return rng.choice(values, n, p=[weight / total for weight in weights])


def _coin(rng, logit):
    import numpy as np

    return (rng.logistic(size=len(logit)) < np.asarray(logit)).astype(int)


def _blank(rng, frame, columns, share):
    for column in columns:
        frame[column] = frame[column].mask(rng.random(len(frame)) < share)


def _replace(rng, frame, values, share=0.06):
    for column, value in values.items():
        frame.loc[rng.random(len(frame)) < share, column] = value


def _passengers(seed, n, first_id=1):
    import numpy as np
    import pandas as pd

    rng = _rng(seed)
    sex = rng.choice(["male", "female"], n, p=[0.62, 0.38])
    pclass = rng.choice([1, 2, 3], n, p=[0.25, 0.22, 0.53])
    surnames = rng.choice(["Ashby", "O'Rourke", "Lindqvist", "Moreau", "Petrov", "Hale"], n)
    initials = rng.choice(list("ABCDEFGHJKLMNPRSTW"), (n, 2))
    titles = np.where(sex == "male", "Mr.", "Mrs.")
    X = pd.DataFrame(
        {
            "PassengerId": np.arange(first_id, first_id + n),
            "Pclass": pclass,
            "Name": [
                f"{s}, {t} {a}. {b}."
                for s, t, (a, b) in zip(surnames, titles, initials, strict=False)
            ],
            "Sex": sex,
            "Age": rng.normal(30, 14, n).clip(0.5, 80).round(1),
            "SibSp": rng.poisson(0.5, n),
            "Parch": rng.poisson(0.4, n),
            "Ticket": [f"PC {k}" if k % 4 == 0 else str(k) for k in rng.integers(17000, 17400, n)],
            "Fare": (rng.lognormal(4, 0.6, n) / pclass**1.5).round(4),
            "Cabin": [f"{deck}{rng.integers(1, 40)}" for deck in _skewed(rng, list("CBDEAF"), n)],
            "Embarked": rng.choice(["S", "C", "Q"], n, p=[0.7, 0.2, 0.1]),
        }
    )
    logit = 2.2 * (sex == "female") - 0.8 * pclass - 0.02 * X["Age"] + 0.6 * (X["Embarked"] == "C")
    y = pd.Series(_coin(rng, logit + 0.9), name="Survived")
    _blank(rng, X, ["Age"], 0.2)
    _blank(rng, X, ["Cabin"], 0.75)
    _blank(rng, X, ["Embarked"], 0.01)
    return X, y


def _access_requests(seed, n, extra_ids=0):
    import numpy as np
    import pandas as pd

    sizes = {
        "RESOURCE": 150,
        "MGR_ID": 100,
        "ROLE_ROLLUP_1": 12,
        "ROLE_ROLLUP_2": 18,
        "ROLE_DEPTNAME": 40,
        "ROLE_TITLE": 30,
        "ROLE_FAMILY_DESC": 70,
        "ROLE_FAMILY": 10,
    }
    rng = _rng(seed)
    X = pd.DataFrame(
        {
            name: _skewed(rng, 20000 * (place + 1) + 37 * np.arange(size + extra_ids), n)
            for place, (name, size) in enumerate(sizes.items())
        }
    )
    X["ROLE_CODE"] = X["ROLE_TITLE"] + 3
    logit = 2.2 + 1.5 * np.sin(X[["RESOURCE", "MGR_ID", "ROLE_DEPTNAME"]]).sum(axis=1)
    return X, pd.Series(_coin(rng, logit), name="ACTION")


def _used_cars(seed, n):
    import numpy as np
    import pandas as pd

    rng = _rng(seed)
    makers = ["Volkswagen", "Opel", "BMW", "Ford", "Renault", "Audi", "Citroën", "ГАЗ"]
    maker = _skewed(rng, makers, n)
    fuel = _skewed(rng, ["gasoline", "diesel", "gas", "hybrid-petrol"], n)
    X = pd.DataFrame(
        {
            "manufacturer_name": maker,
            "model_name": [f"{name[:2]} {rng.integers(1, 9)}00" for name in maker],
            "transmission": _skewed(rng, ["mechanical", "automatic"], n),
            "color": _skewed(rng, ["black", "silver", "blue", "white", "red", "green"], n),
            "odometer_value": rng.integers(0, 450, n) * 1000,
            "year_produced": rng.integers(1988, 2020, n),
            "engine_fuel": fuel,
            "engine_has_gas": fuel == "gas",
            "engine_type": np.where(fuel == "diesel", "diesel", "gasoline"),
            "engine_capacity": rng.uniform(1, 4, n).round(1),
            "body_type": _skewed(rng, ["sedan", "hatchback", "universal", "suv", "minivan"], n),
            "has_warranty": rng.random(n) < 0.05,
            "state": _skewed(rng, ["owned", "new", "emergency"], n),
            "drivetrain": _skewed(rng, ["front", "rear", "all"], n),
            "location_region": _skewed(rng, ["Минск", "Гомель", "Брест", "Витебск", "Гродно"], n),
        }
    )
    log_price = (
        7
        + 0.07 * (X["year_produced"] - 1988)
        + 0.1 * X["engine_capacity"]
        + 0.6 * np.isin(maker, ["BMW", "Audi"])
        + 0.4 * (X["body_type"] == "suv")
        - 0.8 * (X["state"] == "emergency")
        + rng.normal(0, 0.15, n)
    )
    _blank(rng, X, ["engine_capacity"], 0.02)
    return X, np.exp(log_price).round(2)


def _houses(seed, n):
    import numpy as np
    import pandas as pd

    rng = _rng(seed)
    districts = ["NAmes", "CollgCr", "OldTown", "Edwards", "Somerst", "Gilbert", "NridgHt"]
    districts += ["Sawyer", "BrkSide", "Timber", "Veenker", "Blueste"]
    X = pd.DataFrame(
        {
            "MSSubClass": _skewed(rng, [20, 60, 50, 120, 30, 160, 70, 80, 90, 190], n),
            "MSZoning": rng.choice(["RL", "RM", "FV", "C (all)"], n, p=[0.77, 0.16, 0.06, 0.01]),
            "LotFrontage": rng.normal(70, 20, n).clip(21).round(),
            "LotArea": rng.lognormal(9.1, 0.5, n).astype(int),
            "Neighborhood": _skewed(rng, districts, n),
            "OverallQual": rng.binomial(9, 0.57, n) + 1,
            "MasVnrArea": (rng.exponential(240, n) * (rng.random(n) < 0.4)).round(),
            "BsmtQual": _skewed(rng, ["TA", "Gd", "Ex", "Fa"], n),
            "GrLivArea": rng.lognormal(7.27, 0.33, n).astype(int),
            "GarageType": _skewed(rng, ["Attchd", "Detchd", "BuiltIn", "CarPort"], n),
            "GarageCars": rng.binomial(4, 0.45, n),
        }
    )
    log_price = (
        7.4
        + 0.55 * np.log(X["GrLivArea"])
        + 0.09 * X["OverallQual"]
        + 0.05 * X["GarageCars"]
        + 0.2 * X["Neighborhood"].isin(["NridgHt", "Somerst"])
        + 0.1 * (X["BsmtQual"] == "Ex")
        + 0.002 * X["LotFrontage"]
        + rng.normal(0, 0.1, n)
    )
    _blank(rng, X, ["LotFrontage"], 0.18)
    _blank(rng, X, ["MasVnrArea", "BsmtQual", "GarageType"], 0.05)
    return X, log_price


def _date_strings(seed, n, start):
    import pandas as pd

    rng = _rng(seed)

    def stamps(pattern):
        offsets = pd.to_timedelta(rng.integers(0, 25 * 365 * 86400, n), unit="s")
        return (pd.Timestamp(start) + offsets).strftime(pattern)

    return pd.DataFrame(
        {
            "signup_date": stamps("%m/%d/%y"),
            "call_time": stamps("%H:%M:%S"),
            "last_seen": stamps("%m/%d/%y %H:%M:%S"),
        }
    )


def _customers(seed, n):
    import pandas as pd

    rng = _rng(seed)
    return pd.DataFrame(
        {
            "gender": rng.choice(["female", "male"], n),
            "country": _skewed(rng, ["US", "UK", "CA", "DE", "FR", "IN", "BR", "JP", "AU"], n),
            "age": rng.integers(18, 80, n),
        }
    )


def _mushrooms(seed, n):
    import pandas as pd

    codes = {
        "capshape": "xfkbs",
        "capsurface": "ysfg",
        "capcolor": "ngeywbpc",
        "bruises": "ft",
        "odor": "nfysalpc",
        "gillsize": "bn",
        "stalkroot": "b?ecr",
        "habitat": "dgplumw",
    }
    rng = _rng(seed)
    X = pd.DataFrame({name: _skewed(rng, list(letters), n) for name, letters in codes.items()})
    logit = 4 * X["odor"].isin(list("fyspc")) + (X["gillsize"] == "n") - (X["bruises"] == "t")
    return X, _coin(rng, logit - 2)


def _weather(seed, n, fresh=False):
    rng = _rng(seed)
    climate = {"Cairo": 29, "Oslo": 7, "Buenos Aires": 19, "São Paulo": 22, "Dublin": 11}
    if fresh:
        climate |= {"Nairobi": 20, "Reykjavík": 3}
    records, rained = [], []
    for city in rng.choice(list(climate), n).tolist():
        temperature = round(float(rng.normal(climate[city], 5)), 1)
        record = {"city": city, "temperature": temperature}
        if rng.random() < (0.15 if fresh else 0.03):
            del record[rng.choice(list(record))]
        if fresh and rng.random() < 0.1:
            record["humidity"] = round(float(rng.random()), 2)
        records.append(record)
        rained.append(int(rng.logistic() < 2 - 0.15 * temperature + (city == "Dublin")))
    return records, rained


def _word_windows(seed, n_sentences, fresh=False):
    rng = _rng(seed)
    patterns = ["DT NN VB PP DT NN", "DT JJ NN VB DT NN", "DT NN PP DT JJ NN VB"]
    windows, chunks = [], []
    for pattern in rng.choice(patterns, n_sentences):
        tags = pattern.split()
        words = [str(rng.choice(WORDS_BY_TAG[tag])) for tag in tags]
        if fresh:
            words[rng.integers(len(words))] = str(rng.choice(NEW_WORDS))
        for place, tag in enumerate(tags):
            window = {}
            for step in (-2, -1, 1):
                if 0 <= place + step < len(tags):
                    window[f"word{step:+d}"] = words[place + step]
                    window[f"pos{step:+d}"] = tags[place + step]
            windows.append(window)
            chunks.append({"DT": "B-NP", "VB": "B-VP", "PP": "B-PP"}.get(tag, "I-NP"))
    return windows, chunks


def _documents(seed, n, fresh=False):
    rng = _rng(seed)
    filler = COMMON_WORDS + NEW_WORDS if fresh else COMMON_WORDS
    topics = _skewed(rng, range(len(TOPICS)), n)
    documents = []
    for topic in topics:
        pool = TOPICS[topic].split() * 3 + rng.choice(TOPICS).split() + filler
        sentences = []
        for _ in range(rng.integers(1, 6)):
            text = " ".join(rng.choice(pool, rng.integers(5, 14)))
            sentences.append(text[0].upper() + text[1:] + rng.choice([".", ".", "?", "!"]))
        title = " ".join(rng.choice(pool, 4)).upper()
        documents.append(title + "\n\n" + " ".join(sentences))
    if fresh:
        documents[-2:] = ["", " ".join(NEW_WORDS)]
    return documents, topics


def catboost_titanic():
    """Follows catboost/tutorials: python_tutorial.ipynb."""
    import numpy as np
    from catboost import CatBoostClassifier
    from sklearn.model_selection import train_test_split

    def fill(frame, columns):
        as_objects = frame.astype({"Cabin": object, "Embarked": object})
        return as_objects.fillna(dict.fromkeys(columns, -999))

    X, y = _passengers(1, 600)
    X = fill(X, ["Age", "Cabin", "Embarked"])
    rows, held_out, target, held_out_target = train_test_split(
        X, y, train_size=0.75, random_state=42
    )
    model = CatBoostClassifier(
        iterations=60,
        learning_rate=0.1,
        custom_loss=["Accuracy"],
        random_seed=42,
        **QUIET_CATBOOST,
    )
    categorical = np.flatnonzero(X.dtypes != "float64")
    model.fit(rows, target, cat_features=categorical, eval_set=(held_out, held_out_target))

    fresh, _ = _passengers(2, 250, first_id=601)
    _replace(_rng(3), fresh, {"Embarked": "B", "SibSp": 8, "Fare": np.nan})
    return model, rows, fill(fresh, ["Age", "Cabin", "Embarked"])


def catboost_amazon():
    """Follows catboost/tutorials: classification/classification_tutorial.ipynb."""
    from catboost import CatBoostClassifier
    from sklearn.model_selection import train_test_split

    X, y = _access_requests(4, 1500)
    train, held_out, target, held_out_target = train_test_split(
        X, y, train_size=0.8, random_state=1234
    )
    model = CatBoostClassifier(iterations=50, learning_rate=0.1, **QUIET_CATBOOST)
    model.fit(
        train, target, cat_features=list(range(X.shape[1])), eval_set=(held_out, held_out_target)
    )
    return model, train.head(400), _access_requests(5, 250, extra_ids=8)[0]


def catboost_car_prices():
    """Follows catboost/tutorials: categorical_features/categorical_features_parameters.ipynb."""
    from catboost import CatBoostRegressor, Pool

    X, y = _used_cars(6, 750)
    categorical = list(X.select_dtypes(exclude=["number", "bool"]))
    model = CatBoostRegressor(
        n_estimators=60, learning_rate=0.1, custom_metric=["R2", "RMSE"], **QUIET_CATBOOST
    )
    model.fit(
        Pool(X[:500], y[:500], cat_features=categorical),
        eval_set=Pool(X[500:], y[500:], cat_features=categorical),
    )

    fresh, _ = _used_cars(7, 250)
    unseen = {"manufacturer_name": "Škoda", "model_name": "Fabia", "transmission": "robot"}
    _replace(_rng(8), fresh, unseen)
    _blank(_rng(9), fresh, ["engine_capacity", "odometer_value"], 0.08)
    return model, X[:500], fresh


def feature_engine_house_prices():
    """Follows feature-engine: docs/quickstart/index.rst."""
    from feature_engine.discretisation import DecisionTreeDiscretiser
    from feature_engine.encoding import MeanEncoder, RareLabelEncoder
    from feature_engine.imputation import AddMissingIndicator, CategoricalImputer, MeanMedianImputer
    from sklearn.linear_model import Lasso
    from sklearn.pipeline import Pipeline
    from sklearn.preprocessing import MinMaxScaler

    rows, log_price = _houses(10, 500)
    text = ["MSZoning", "Neighborhood", "BsmtQual", "GarageType"]
    labels = [*text, "MSSubClass", "OverallQual", "GarageCars"]
    continuous = [column for column in rows if column not in labels]
    model = Pipeline(
        [
            ("flag", AddMissingIndicator(variables=["LotFrontage"])),
            ("median", MeanMedianImputer("median", variables=["LotFrontage", "MasVnrArea"])),
            ("missing_label", CategoricalImputer(variables=text)),
            ("bins", DecisionTreeDiscretiser(variables=continuous, cv=3, random_state=0)),
            (
                "rare",
                RareLabelEncoder(tol=0.03, n_categories=1, variables=labels, ignore_format=True),
            ),
            ("target_mean", MeanEncoder(variables=labels, ignore_format=True)),
            ("scale", MinMaxScaler()),
            ("lasso", Lasso(alpha=0.005, random_state=0)),
        ]
    ).fit(rows, log_price)

    fresh, _ = _houses(11, 250)
    _replace(_rng(12), fresh, {"Neighborhood": "StoneBr", "MSZoning": "RH", "OverallQual": 1})
    return model, rows, fresh


def feature_engine_titanic_woe():
    """Follows feature-engine: docs/user_guide/encoding/WoEEncoder.rst."""
    from feature_engine.discretisation import EqualFrequencyDiscretiser
    from feature_engine.encoding import RareLabelEncoder, WoEEncoder
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import Pipeline

    def load(seed, n):
        X, y = _passengers(seed, n)
        X = X.drop(columns=["PassengerId", "Name", "Ticket"]).rename(columns=str.lower)
        X = X.fillna({"age": X["age"].mean(), "cabin": "Missing", "embarked": "Missing"})
        return X.assign(cabin=X["cabin"].str[0]), y

    rows, y = load(13, 500)
    columns = list(rows)
    model = Pipeline(
        [
            ("bins", EqualFrequencyDiscretiser(variables=["fare", "age"])),
            (
                "rare",
                RareLabelEncoder(tol=0.1, n_categories=2, variables=columns, ignore_format=True),
            ),
            ("woe", WoEEncoder(variables=columns)),
            ("logistic", LogisticRegression(random_state=0)),
        ]
    ).fit(rows, y)

    fresh, _ = load(14, 250)
    _replace(_rng(15), fresh, {"cabin": "T", "embarked": "B", "sibsp": 8, "fare": 512.33})
    return model, rows, fresh


def feature_engine_winsorizer():
    """Follows feature-engine: docs/user_guide/outliers/Winsorizer.rst."""
    from feature_engine.imputation import MeanMedianImputer
    from feature_engine.outliers import Winsorizer
    from feature_engine.pipeline import Pipeline

    rows, _ = _houses(16, 400)
    model = Pipeline(
        [
            ("fill", MeanMedianImputer()),
            (
                "cap",
                Winsorizer(capping_method="iqr", fold=1.5, variables=["GrLivArea", "MasVnrArea"]),
            ),
        ]
    ).fit(rows)

    fresh, _ = _houses(17, 250)
    _replace(_rng(18), fresh, {"Neighborhood": "StoneBr", "GrLivArea": 5600})
    _blank(_rng(19), fresh, ["GrLivArea", "LotArea"], 0.05)
    return model, rows, fresh


def feature_engine_datetime():
    """Follows feature-engine: docs/user_guide/datetime/DatetimeFeatures.rst."""
    from feature_engine.datetime import DatetimeFeatures
    from feature_engine.selection import DropConstantFeatures
    from sklearn.pipeline import Pipeline

    rows = _date_strings(20, 300, "1994-01-01")
    model = Pipeline(
        [
            ("parts", DatetimeFeatures(format="mixed")),
            ("varying", DropConstantFeatures()),
        ]
    ).fit(rows)
    return model, rows, _date_strings(21, 200, "2003-01-01")


def category_encoders_binary():
    """Follows category_encoders: README.md, the unsupervised example."""
    from category_encoders import BinaryEncoder

    rows = _customers(22, 300)
    model = BinaryEncoder(cols=["gender", "country"]).fit(rows)

    fresh = _customers(23, 200)
    _replace(_rng(24), fresh, {"country": "NZ", "gender": "other"})
    _blank(_rng(25), fresh, list(fresh), 0.05)
    return model, rows, fresh


def category_encoders_column_transformer():
    """Follows category_encoders: examples/column_transformer_example.py."""
    from category_encoders import TargetEncoder
    from sklearn.compose import ColumnTransformer

    rows, y = _mushrooms(26, 400)
    model = ColumnTransformer(
        [("target", TargetEncoder(), ["bruises", "odor"])], remainder="passthrough"
    ).fit(rows, y)

    fresh, _ = _mushrooms(27, 200)
    _replace(_rng(28), fresh, {"odor": "m", "capshape": "c"})
    _blank(_rng(29), fresh, ["bruises", "odor"], 0.05)
    return model, rows, fresh


def category_encoders_grid_search():
    """Follows category_encoders: examples/grid_search_example.py."""
    from category_encoders import BaseNEncoder
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import GridSearchCV
    from sklearn.pipeline import Pipeline
    from sklearn.preprocessing import StandardScaler

    X, y = _mushrooms(30, 400)
    rows = X.to_numpy()
    pipeline = Pipeline(
        [
            ("encode", BaseNEncoder(return_df=False)),
            ("scale", StandardScaler()),
            ("logistic", LogisticRegression(random_state=0)),
        ]
    )
    model = GridSearchCV(pipeline, {"encode__base": [1, 2, 3]}, cv=2, scoring="precision_macro")
    model.fit(rows, y)

    fresh, _ = _mushrooms(31, 200)
    _replace(_rng(32), fresh, {"odor": "m", "capcolor": "u"})
    _blank(_rng(33), fresh, ["stalkroot", "habitat"], 0.05)
    return model, rows, fresh.to_numpy()


def dict_vectorizer_weather():
    """Follows scikit-learn: doc/modules/feature_extraction.rst, the city measurements."""
    from sklearn.feature_extraction import DictVectorizer
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline

    rows, y = _weather(34, 300)
    model = make_pipeline(DictVectorizer(), LogisticRegression(max_iter=500)).fit(rows, y)
    return model, rows, _weather(35, 200, fresh=True)[0]


def dict_vectorizer_word_windows():
    """Follows scikit-learn: doc/modules/feature_extraction.rst, the part-of-speech windows."""
    from sklearn.feature_extraction import DictVectorizer
    from sklearn.feature_extraction.text import TfidfTransformer
    from sklearn.pipeline import make_pipeline
    from sklearn.svm import LinearSVC

    rows, y = _word_windows(36, 60)
    model = make_pipeline(DictVectorizer(), TfidfTransformer(), LinearSVC(random_state=0))
    return model.fit(rows, y), rows, _word_windows(37, 35, fresh=True)[0]


def hashing_vectorizer_out_of_core():
    """Follows scikit-learn: examples/applications/plot_out_of_core_classification.py."""
    from sklearn.feature_extraction.text import HashingVectorizer
    from sklearn.linear_model import SGDClassifier
    from sklearn.pipeline import make_pipeline

    rows, topics = _documents(38, 400)
    y = (topics == 0).astype(int)
    vectorizer = HashingVectorizer(n_features=2**18, alternate_sign=False, decode_error="ignore")
    classifier = SGDClassifier(max_iter=5, random_state=0)
    for start in range(0, len(rows), 100):
        batch = slice(start, start + 100)
        classifier.partial_fit(vectorizer.transform(rows[batch]), y[batch], classes=[0, 1])
    return make_pipeline(vectorizer, classifier), rows, _documents(39, 200, fresh=True)[0]


def feature_hasher_word_counts():
    """Follows scikit-learn: examples/text/plot_hashing_vs_dict_vectorizer.py."""
    from sklearn.feature_extraction import FeatureHasher

    def count_words(documents):
        return [dict(Counter(re.findall(r"\w+", text.lower()))) for text in documents]

    rows = count_words(_documents(40, 300)[0])
    model = FeatureHasher(n_features=2**18).fit(rows)
    return model, rows, count_words(_documents(41, 200, fresh=True)[0])


def nmf_topics():
    """Follows scikit-learn: examples/applications/plot_topics_extraction_with_nmf_lda.py."""
    from sklearn.decomposition import NMF
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.pipeline import make_pipeline

    rows, _ = _documents(42, 400)
    model = make_pipeline(
        TfidfVectorizer(stop_words="english", min_df=2, max_df=0.95, max_features=1000),
        NMF(10, init="nndsvda", alpha_W=5e-5, alpha_H=5e-5, l1_ratio=1, random_state=1),
    ).fit(rows)
    return model, rows, _documents(43, 200, fresh=True)[0]


MODELS = {
    build.__name__: build
    for build in (
        catboost_titanic,
        catboost_amazon,
        catboost_car_prices,
        feature_engine_house_prices,
        feature_engine_titanic_woe,
        feature_engine_winsorizer,
        feature_engine_datetime,
        category_encoders_binary,
        category_encoders_column_transformer,
        category_encoders_grid_search,
        dict_vectorizer_weather,
        dict_vectorizer_word_windows,
        hashing_vectorizer_out_of_core,
        feature_hasher_word_counts,
        nmf_topics,
    )
}
