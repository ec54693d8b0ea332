def write(records, folder):
    return records
