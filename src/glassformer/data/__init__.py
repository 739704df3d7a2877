"""Reading users' files. Every column and key is either used or listed as not used.

datasets.py      a file and a task -> records. Start here
layout.py        what the user says about a file; records.py, what comes of it
table_files.py   the one reader of tables: csv_files, spreadsheets, json_files, label_studio; tables.py finds the header
text_files.py    bytes -> text
columns.py       which column plays which role, with names.py and cells.py
labels.py, pairs.py, conversations.py, spans.py, similar.py, questions.py   a table -> one task's records
label_lists.py, scores.py   several labels, or a number, in a label's place; problems.py, which of those is learned
turns.py, tool_turns.py   a file's entries -> the turns of a conversation, with their weights
tagged.py, corpus.py   files that are no table: a token in each row, and running text
preview.py       a few records, for `--dry-run`
table_stream.py  a table whose rows are to be answered, a few at a time
table_output.py  writes them back; workbook_copy.py adds them to a copy of the user's workbook
hidden_cells.py  what a sheet hides, and so must stay out of sight in what we write
splitting.py     holding some out for validation
"""
