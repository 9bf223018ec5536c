"""Small seeded tables, with the gaps and the mess of real ones. The last column is the target."""

import numpy as np
import pandas as pd

N = 400


def with_gaps(rng, values, share=0.08):
    column = pd.Series(values)
    return column.mask(rng.random(len(column)) < share)


def moments(rng, start, days):
    seconds = pd.to_timedelta(rng.integers(0, days * 86_400, N), unit="s")
    return pd.Series(pd.Timestamp(start) + seconds)


def loans():
    rng = np.random.default_rng(1)
    years = ["< 1 year", "1 year", "3 years", "6 years", "10+ years"]
    df = pd.DataFrame(
        {
            "loan_id": [f"LN{n:05d}" for n in range(N)],
            "age": rng.integers(18, 75, N),
            "income": with_gaps(rng, rng.lognormal(10.8, 0.5, N).round()),
            "loan_amount": rng.integers(10, 400, N) * 100,
            "term": rng.choice([" 36 months", " 60 months"], N),
            "int_rate": [f"{rate:.2f}%" for rate in rng.uniform(5, 26, N)],
            "emp_length": with_gaps(rng, rng.choice(years, N)),
            "home": rng.choice(["RENT", "MORTGAGE", "OWN", "OTHER"], N, p=[0.45, 0.4, 0.13, 0.02]),
            "purpose": rng.choice(["car", "credit_card", "medical", "small_business"], N),
            "credit_score": rng.integers(480, 850, N),
            "delinquencies": rng.poisson(0.6, N),
        }
    )
    risk = (680 - df.credit_score) / 90 + df.loan_amount / 30_000 + df.delinquencies / 2
    return df.assign(default=(risk + rng.normal(size=N) > 1.6).astype(int))


def houses():
    rng = np.random.default_rng(2)
    built = rng.integers(1900, 2020, N)
    grades = ["Po", "Fa", "TA", "Gd", "Ex"]
    df = pd.DataFrame(
        {
            "Area": rng.lognormal(7.3, 0.35, N).round(),
            "BasementArea": with_gaps(rng, rng.integers(0, 1400, N)),
            "Frontage": with_gaps(rng, rng.integers(20, 130, N), 0.18),
            "Bedrooms": rng.integers(1, 6, N),
            "FullBath": rng.integers(1, 4, N),
            "HalfBath": rng.integers(0, 2, N),
            "YearBuilt": built,
            "YearSold": rng.integers(2020, 2024, N),
            "District": rng.choice(["Old Town", "Harbour", "Northfield", "Mill End"], N),
            "KitchenQual": rng.choice(grades, N),
            "GarageQual": with_gaps(rng, rng.choice(grades, N), 0.15),
            "Lat": rng.normal(47.6, 0.1, N).round(4),
            "Lon": rng.normal(-122.3, 0.1, N).round(4),
        }
    )
    price = df.Area * 110 + (built - 1900) * 600 + (df.District == "Harbour") * 60_000
    return df.assign(Price=(price * rng.lognormal(0, 0.1, N)).round(-2))


def passengers():
    rng = np.random.default_rng(3)
    titles = rng.choice(["Mr", "Mrs", "Miss", "Master", "Dr", "Mlle", "Rev"], N)
    surnames = rng.choice(["Berg", "O'Neill", "van Dam", "Ibáñez", "Okafor"], N)
    decks = rng.choice(list("ABCDE"), N)
    df = pd.DataFrame(
        {
            "Name": [f"{s}, {t}. Alex" for s, t in zip(surnames, titles, strict=True)],
            "Sex": np.where(np.isin(titles, ["Mrs", "Miss", "Mlle"]), "female", "male"),
            "Age": with_gaps(rng, rng.integers(1, 150, N) / 2, 0.2),
            "Pclass": rng.integers(1, 4, N),
            "SibSp": rng.poisson(0.6, N),
            "Parch": rng.poisson(0.5, N),
            "Fare": rng.lognormal(3, 0.9, N).round(2),
            "Cabin": with_gaps(rng, [f"{d}/{rng.integers(300)}/{'PS'[d < 'C']}" for d in decks]),
            "Embarked": with_gaps(rng, rng.choice(list("SCQ"), N), 0.03),
        }
    )
    odds = (df.Sex == "female") * 2 - df.Pclass * 0.7 + (df.Age < 12)
    return df.assign(Survived=(odds + rng.normal(size=N) > -0.3).astype(int))


def orders():
    rng = np.random.default_rng(4)
    placed = moments(rng, "2023-01-01", 700)
    hosts = rng.choice(["gmail.com", "Yahoo.com", "acme.co.uk", "tempmail.io"], N)
    df = pd.DataFrame(
        {
            "order_time": placed,
            "signup_time": with_gaps(rng, placed - pd.to_timedelta(rng.integers(1, 9000, N), "h")),
            "amount": rng.lognormal(4.3, 1.2, N).round(2),
            "quantity": rng.integers(1, 9, N),
            "email": [f"user{rng.integers(10**4)}@{host}" for host in hosts],
            "bill_country": rng.choice(["US", "GB", "DE", "BR"], N),
            "ship_country": rng.choice(["US", "GB", "DE", "BR"], N),
            "payment": rng.choice(["card", "paypal", "gift_card"], N),
            "is_guest": rng.random(N) < 0.3,
        }
    )
    risk = np.log(df.amount) / 2 + (hosts == "tempmail.io") + (placed.dt.hour < 6) + df.is_guest
    return df.assign(fraud=(risk + rng.normal(size=N) > 3.8).astype(int))


def patients():
    rng = np.random.default_rng(5)
    upper = rng.integers(95, 190, N)
    df = pd.DataFrame(
        {
            "age": rng.integers(20, 90, N),
            "gender": rng.choice(["Male", "Female"], N),
            "height": rng.normal(170, 10, N).round(),
            "weight": rng.normal(80, 16, N).round(1),
            "blood_pressure": [f"{high}/{high * 2 // 3 - rng.integers(9)}" for high in upper],
            "glucose": np.where(rng.random(N) < 0.06, 0, rng.integers(65, 220, N)),
            "cholesterol": with_gaps(rng, rng.integers(130, 320, N)),
            "smoker": rng.choice(["never", "former", "current"], N),
        }
    )
    risk = df.age / 30 + df.glucose / 80 + upper / 60 + (df.smoker == "current")
    return df.assign(disease=(risk + rng.normal(size=N) > 6.5).astype(int))


def flights():
    rng = np.random.default_rng(6)
    leaves, minutes = moments(rng, "2023-06-01", 400), rng.integers(9, 130, N) * 5
    df = pd.DataFrame(
        {
            "Airline": rng.choice(["Aurora", "BlueJet", "Condor Air", "Delta Wing"], N),
            "Journey Date": leaves.dt.strftime("%d/%m/%Y"),
            "Departure": leaves.dt.strftime("%H:%M"),
            "Duration": [f"{m // 60}h {m % 60}m".removeprefix("0h ") for m in minutes],
            "Stops": with_gaps(rng, rng.choice(["non-stop", "1 stop", "2 stops"], N), 0.02),
            "From": rng.choice(["DEL", "BLR", "CCU"], N),
            "To": rng.choice(["BOM", "COK", "HYD"], N),
        }
    )
    df["Duration"] = df["Duration"].str.removesuffix(" 0m")
    fare = 2500 + minutes * 9 + (df.Airline == "Aurora") * 2000 + leaves.dt.month * 80
    return df.assign(Fare=(fare + rng.normal(0, 400, N)).round())


def sales():
    rng = np.random.default_rng(7)
    day = moments(rng, "2022-01-01", 900)
    df = pd.DataFrame(
        {
            "date": day.dt.strftime("%Y-%m-%d"),
            "store_id": rng.integers(1, 7, N),
            "family": rng.choice(["GROCERY", "DAIRY", "BEVERAGES"], N),
            "price": rng.uniform(1, 20, N).round(2),
            "discount": with_gaps(rng, rng.choice([0, 0.1, 0.25, 0.5], N)),
            "lag_7": rng.poisson(40, N).astype(float),
            "lag_14": with_gaps(rng, rng.poisson(40, N)),
            "lag_28": with_gaps(rng, rng.poisson(40, N)),
        }
    )
    mean = df.lag_7 * (1 + df.discount.fillna(0)) + (day.dt.dayofweek > 4) * 15 + df.store_id
    return df.assign(units=rng.poisson(mean))


def machines():
    rng = np.random.default_rng(8)
    df = pd.DataFrame(
        {
            "Air temperature [K]": rng.normal(300, 2, N).round(1),
            "Process temperature [K]": rng.normal(310, 1.5, N).round(1),
            "Speed [rpm]": rng.integers(1200, 2600, N),
            "Torque [Nm]": rng.normal(40, 10, N).round(1),
            "Tool wear [min]": rng.integers(0, 250, N),
            **{f"vib_{axis}": rng.normal(0, 1, N).round(3) for axis in "xyz"},
        }
    )
    strain = df["Torque [Nm]"] * df["Tool wear [min]"] + rng.normal(0, 800, N)
    hot = df["Process temperature [K]"] - df["Air temperature [K]"] < 8
    return df.assign(state=np.select([strain > 7500, hot], ["strain", "heat"], "ok"))


def employees():
    rng = np.random.default_rng(9)
    jobs = ["Senior Data Engineer", "Sales Manager", "Jr. Analyst", "VP, Sales", "Support agent"]
    df = pd.DataFrame(
        {
            "department": rng.choice(["Sales", "R&D", "HR", "Support"], N),
            "job_title": rng.choice(jobs, N),
            "education": with_gaps(rng, rng.choice(["High School", "Bachelor", "Master"], N)),
            "overtime": rng.choice(["Yes", "No"], N),
            "salary": [f"${pay:,}" for pay in rng.integers(28, 160, N) * 1000],
            "years": rng.integers(0, 25, N),
            "satisfaction": rng.uniform(0, 1, N).round(2),
            "hours": rng.integers(120, 290, N),
        }
    )
    risk = (df.overtime == "Yes") - df.satisfaction * 3 + df.hours / 100 - df.years / 15
    return df.assign(left=np.where(risk + rng.normal(0, 0.7, N) > 0.6, "Yes", "No"))


def reviews():
    rng = np.random.default_rng(10)
    moods = {
        "positive": "great LOVE excellent perfect sooo good works recommended :) fast",
        "negative": "broken awful refund didn't won't WORST waste slow :( returned",
        "neutral": "okay average fine expected decent plain usual alright",
    }
    filler = (
        "the it was is and this I my not very really product battery screen arrived in 2 days "
        "it's can't <br /> <b>wow</b> &amp; @shop #deal https://shop.example/p?id=7 $19.99 !!! "
        "5/5 naïve café 👍 me@mail.example ... price, quality."
    )
    mood, every = rng.choice(list(moods), N), " ".join(moods.values()).split()

    def text(own, most):
        words = [*rng.choice(moods[own].split(), 2), rng.choice(every)]
        return " ".join(rng.permutation([*words, *rng.choice(filler.split(), rng.integers(most))]))

    return pd.DataFrame(
        {
            "title": with_gaps(rng, [text(own, 2).capitalize() for own in mood]),
            "text": [text(own, 18) for own in mood],
            "votes": rng.poisson(3, N),
            "sentiment": mood,
        }
    )


def links():
    rng = np.random.default_rng(11)
    bad = rng.random(N) < 0.4
    hosts = ["www.shop.example", "docs.example.org", "news.example", "my-bank.example"]
    shady = ["192.0.2.44", "secure-login.bank.example.xyz", "bit.example", "pay@verify.example"]
    paths = ["", "/", "/index.html", "/a/b/c?id=42&x=1", "/LOGIN/update.php", "/post/2023/07"]
    urls = [
        rng.choice(["http://", "https://"])
        + rng.choice(shady if rng.random() < (0.8 if own else 0.1) else hosts)
        + rng.choice(paths)
        for own in bad
    ]
    return pd.DataFrame({"url": urls, "phishing": bad.astype(int)})
