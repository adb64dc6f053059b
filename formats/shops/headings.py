"""The usual headings of shops' own tables, as patterns of `layouts.plain` text. The best is first."""

_NUMBER = "(id|no|nr|num|number|code|key|ref|reference)"
_SKU = f"sku (product|item|variant|seller|lineitem|productcode)sku sku{_NUMBER} stockcode"
_ITEM_ID = (
    f"productid (product|article|part|listing){_NUMBER} itemcode (id|code|codigo|kode|codice|ref)(de|do)?"
    "(produ[ck]t?o?|produit|prodotto|barang|article|articulo|articolo) artikel(nummer|nr|code) artnr variantid asin"
)
_BARCODE = "barcode ean(13)? upc gtin"
_TITLE = (
    "title (product|item|article|lineitem)(name|title) (product|item)desc(ription)? "
    "(artikel|produkt|product)(name|naam|bezeichnung) "
    "(nom|nombre|nome|nama)(du|de|del|do)?(produ[ck]t?o?|produit|barang)"
)
_VAGUE_TITLE = (
    "products? items? article artikel produ[ck]t?o? produit prodotto bezeichnung designation libelle description"
)
_TEXTS = {
    "type": "(product|item)type (product)?subcategory",
    "category": "(product|item)?category(name)? categories [ck]ategori[ae]? department",
    "brand": "brand(name)? manufacturer vendor marke marque marca merk",
}
_PAYMENT_STATUS = "(financial|payment)(status|state)"
_GROUP = "groupid itemgroupid parent(product)?(id|sku)"

ORDER_LINE = {
    "order_id": (
        f"orderid (sales|amazon|web)?order{_NUMBER} (invoice|receipt|bill|ticket|basket|sale){_NUMBER} "
        f"(transaction|trans|txn){_NUMBER} order invoice transaction receipt basket "
        "(bestell|auftrags|rechnungs|beleg|bon|order|factuur)(nummer|nr) bestellung auftrag rechnung "
        "(id|no?|numero|kode)?(de|do)?(commande|facture|pedido|factura|ordine|transaksi|pesanan)"
    ),
    "timestamp": (
        "timestamp (order|invoice|purchase|transaction|sale|sales|event)(date|datetime|timestamp)(utc)? "
        "date(time)?(utc)? (created|ordered|purchased|placed|sold)(at|on) "
        "(bestell|auftrags|rechnungs|beleg|order)?datum "
        "date(de)?(commande|created|ordered|sold) (fecha|tanggal|data)(de|del|do)?(pedido|transaksi|ordine|venta)? "
        ".*(order|purchase|creat|invoice|transaction|sale).*(date|timestamp) day (order|event|transaction)?time"
    ),
    "time": "(order|invoice|transaction|sale)?time (uhr)?zeit heure hora",
    "item_id": _ITEM_ID,
    "sku": f"{_SKU} material item{_NUMBER} {_BARCODE}",  # beside a SKU, an item's number is often the line's
    "title": f"{_TITLE} {_VAGUE_TITLE}",
    "quantity": (
        "quantity qty (item|product|line|lineitem|order|orderline)(quantity|qty) "
        "(quantity|qty|units)(ordered|purchased|sold|refund) units "
        "menge anzahl quantite cantidad quantita quantidade aantal"
    ),
    "user_id": f"userid (customer|user|client|member|buyer|visitor){_NUMBER} kunden(nummer|nr)",
    "person": "(customer|buyer|billing)?e?mail(address|billing)? customer(name)? kunde",
    "session_id": "sessionid (user)?session visitid",
    "event": "event event(type|name) action transactiontype",
    "order_status": f"order(status|state) {_PAYMENT_STATUS}",
    "payment_status": _PAYMENT_STATUS,  # beside an order status
    "status": "(item|line)?status fulfill?mentstatus",
    "line_type": "(line|document)?type",
    "till": "(register|till|terminal|kasse|pos)(id|no|nr)? (store|branch|filiale)(id|no|nr|name)?",
    "group_id": _GROUP,
    **_TEXTS,
}

PRODUCT = {
    "item_id": f"itemid id {_ITEM_ID} {_SKU} item{_NUMBER} {_BARCODE} code",
    "alias": _SKU,
    "title": f"{_TITLE} name titel titre titulo nom nombre nome naam {_VAGUE_TITLE}",
    **_TEXTS,
    "type": f"type {_TEXTS['type']}",
    "price": "price (unit|list|regular|retail|sale|selling)price preis prix precio prezzo preco prijs harga",
    "in_stock": "(is)?instock (is)?available availability stockstatus",
    "is_active": "(is)?(active|enabled|published|visible)",
    "stock": "stock (stock|inventory)(quantity|qty|level|count) unitsinstock inventory (lager)?bestand",
    "group_id": _GROUP,
    "deleted": "(is)?deleted",
    "deleted_at": "deletedat",
}
