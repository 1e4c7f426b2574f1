-- Support runs this by hand. It is not a dbt model, so DataHub's lineage does not know it.
SELECT customer_id, COUNT(*) AS returned_orders
FROM raw.orders
WHERE status = 'returned'
  AND customer_id IS NOT NULL
GROUP BY customer_id
HAVING COUNT(*) >= 2
ORDER BY returned_orders DESC, customer_id;
