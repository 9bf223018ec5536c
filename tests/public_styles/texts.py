"""Models of text, with the cleaning and the handmade features that come before them."""

import re
import string

import numpy as np
import pandas as pd
from scipy.sparse import csr_matrix, hstack
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS, CountVectorizer, TfidfVectorizer
from sklearn.linear_model import LogisticRegression, SGDClassifier
from sklearn.naive_bayes import ComplementNB, MultinomialNB
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import MaxAbsScaler
from sklearn.svm import LinearSVC

from public_styles import data
from public_styles.cases import case, split

AWKWARD = [
    "GREAT!!!great...Great",
    "not\tgood\r\nawful\u00a0refund",
    "<p>love</p><broken <a href='x'>waste</a>",
    "WON'T work, didn’t work, can't",
    "see www.shop.example/good or HTTP://X.EXAMPLE/awful",
    "@great #great good4you 100% ٣ ²",
    "sooooo goooood :):(",
    "ΟΔΟΣ ﬁne Ǆ e\u0301xcellent",
    "the and it",
    "?!",
    "slow " * 300,
]
STOP_WORDS = set(ENGLISH_STOP_WORDS) - {"not", "no"}


class TextCleaner(BaseEstimator, TransformerMixin):
    def fit(self, X, y=None):
        return self

    def clean(self, text):
        if not isinstance(text, str):
            return ""
        text = re.sub(r"<.*?>", " ", text.lower())
        text = re.sub(r"https?://\S+|www\.\S+", "", text)
        text = text.translate(str.maketrans("", "", string.punctuation))
        text = re.sub(r"\w*\d\w*", "", text)
        words = [w for w in text.split() if w not in STOP_WORDS and len(w) > 2]
        return " ".join(words)

    def transform(self, X):
        return [self.clean(doc) for doc in X]


def stop_words_and_punctuation():
    X, y, fresh = split(data.reviews(), "sentiment")
    steps = [("clean", TextCleaner()), ("tfidf", TfidfVectorizer()), ("nb", MultinomialNB())]
    return case(Pipeline(steps).fit(X["text"], y), X["text"], fresh["text"], text=AWKWARD)


CONTRACTIONS = {"won't": "will not", "can't": "can not", "n't": " not", "it's": "it is"}
MENTION = re.compile(r"[@#]\w+")


def normalise(column):
    column = column.fillna("").astype(str).str.lower()
    for short, long in CONTRACTIONS.items():
        column = column.str.replace(short, long, regex=False)
    column = column.str.replace(MENTION, " ", regex=True)
    column = column.str.replace(r"(.)\1{2,}", r"\1\1", regex=True)
    column = column.str.replace(r"[^a-z0-9 ]+", " ", regex=True)
    return column.str.replace(r"\s+", " ", regex=True).str.strip()


def title_and_body_with_unsure():
    X, y, fresh = split(data.reviews(), "sentiment")
    vectorizer = TfidfVectorizer(ngram_range=(1, 2), min_df=2)
    vectors = vectorizer.fit_transform(normalise(X["title"]) + " " + normalise(X["text"]))
    clf = LogisticRegression(C=4).fit(vectors, y)

    def classify(df):
        content = normalise(df["title"]) + " " + normalise(df["text"])
        probs = clf.predict_proba(vectorizer.transform(content))
        best = probs.argmax(axis=1)
        confidence = probs[np.arange(len(probs)), best]
        labels = np.where(confidence < 0.55, "unsure", clf.classes_[best])
        return pd.DataFrame({"label": labels, "confidence": confidence})

    return case(classify, X, fresh, text=AWKWARD)


def meta_features(df):
    text = df["text"]
    meta = pd.DataFrame({"chars": text.str.len()})
    meta["words"] = text.apply(lambda t: len(str(t).split()))
    meta["word_length"] = meta["chars"] / (meta["words"] + 1)
    meta["bangs"] = text.str.count("!")
    meta["capitals"] = text.apply(lambda t: sum(1 for c in t if c.isupper())) / (meta["chars"] + 1)
    meta["has_link"] = text.str.contains("http|www", case=False).astype(int)
    meta["votes"] = np.log1p(df["votes"].abs())
    return meta


def words_stacked_with_counts():
    X, y, fresh = split(data.reviews().drop(columns="title"), "sentiment")
    bag, scaler = CountVectorizer(max_features=80, binary=True), MaxAbsScaler()
    train = hstack([bag.fit_transform(X["text"]), scaler.fit_transform(meta_features(X))])
    svm = LinearSVC(dual=False).fit(train, y == "negative")

    def is_complaint(df):
        dense = csr_matrix(scaler.transform(meta_features(df)))
        features = hstack([bag.transform(df["text"]), dense]).tocsr()
        margin = svm.decision_function(features)
        return {"complaint": margin > 0, "margin": margin}

    return case(is_complaint, X, fresh, text=AWKWARD)


def mask_entities(doc):
    doc = doc.lower().replace("&amp;", " and ").replace("<br />", " ")
    for pattern, token in [
        (r"\S+@\S+\.\w+", "emailaddr"),
        (r"http\S+", "weblink"),
        (r"[$£€]\d+(?:\.\d+)?", "moneysum"),
        (r"\b\d+\b", "number"),
        (r":-?\)", "smile"),
        (r":-?\(", "frown"),
    ]:
        doc = re.sub(pattern, f" {token} ", doc)
    return doc.encode("ascii", "ignore").decode()


def preprocessor_in_the_vectorizer():
    X, y, fresh = split(data.reviews(), "sentiment")
    words = TfidfVectorizer(preprocessor=mask_entities, stop_words="english")
    model = make_pipeline(words, SGDClassifier(loss="log_loss", random_state=0)).fit(X["text"], y)
    return case(model, X["text"], fresh["text"], text=[*AWKWARD, "£5.€6 :-) a@b.c 1.5"])


def stem(word):
    for suffix in ("ing", "ed", "ly", "s"):
        if word.endswith(suffix) and len(word) > len(suffix) + 2:
            return word[: -len(suffix)]
    return word


class SentimentService:
    EMOJI = (("negative", "👎"), ("neutral", "😐"), ("positive", "👍"))

    def __init__(self, texts, labels):
        self.cv = CountVectorizer(max_features=150)
        self.nb = ComplementNB().fit(self.cv.fit_transform(self.corpus(texts)).toarray(), labels)

    def corpus(self, texts):
        corpus = []
        for text in texts:
            review = re.sub("[^a-zA-Z]", " ", text)
            review = review.lower().split()
            review = [stem(word) for word in review if word not in STOP_WORDS]
            corpus.append(" ".join(review))
        return corpus

    def predict(self, df):
        if (df["text"].str.strip().str.len() < 3).any():
            raise ValueError("The review is too short")
        bag = self.cv.transform(self.corpus(df["text"].str[:280].tolist())).toarray()
        labels = pd.Series(self.nb.predict(bag))
        return labels.str.capitalize() + " " + labels.map(dict(self.EMOJI))


def stemming_in_a_loop():
    X, y, fresh = split(data.reviews()[["text", "sentiment"]], "sentiment")
    edges = [*AWKWARD, " ok ", "bad", "x" * 275 + " great"]
    return case(SentimentService(X["text"], y), X, fresh, text=edges)


def url_features(url):
    host = url.split("//")[-1].split("/")[0]
    return {
        "length": len(url),
        "host_length": len(host),
        "dots": host.count("."),
        "hyphens": url.count("-"),
        "digits": sum(c.isdigit() for c in url),
        "has_at": int("@" in url),
        "https": int(url.startswith("https")),
        "is_ip": 1 if re.match(r"^\d{1,3}(\.\d{1,3}){3}$", host) else 0,
        "bait": len(re.findall("login|verify|secure|update", url, flags=re.I)),
    }


def features_of_a_url():
    X, y, fresh = split(data.links(), "phishing")
    forest = RandomForestClassifier(15, max_depth=5, random_state=0)
    forest.fit(pd.DataFrame([url_features(url) for url in X["url"]]), y)

    def check_urls(df):
        features = df["url"].str.strip().apply(url_features).apply(pd.Series)
        return pd.Series(forest.predict(features)).map({0: "safe", 1: "phishing"})

    urls = [
        "192.0.2.1",
        "http://192.0.2.1234/",
        "//",
        "https://a.example//b//LoginVERIFY",
        "١.٢.٣.٤",
    ]
    return case(check_urls, X, fresh, url=urls)


MAKERS = [
    stop_words_and_punctuation,
    title_and_body_with_unsure,
    words_stacked_with_counts,
    preprocessor_in_the_vectorizer,
    stemming_in_a_loop,
    features_of_a_url,
]
