TOPICS = (("dog", "pet"), ("pizza", "food"), ("Porto", "town"))


async def embed(texts):
    return [[float(any(word in text for word in topic)) for topic in TOPICS] for text in texts]
