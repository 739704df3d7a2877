"""Searching a folder of documents by meaning.

passages.py   a document -> passages that fit the model
index.py      their vectors on disk, and the search through them
building.py   making an index, and bringing it up to date
"""
